# Its work depends on the hash seed and on random numbers.
seen = Hash.new(0)
5000.times { seen["k#{rand 500}"] += 1 }
puts seen.size, "k".hash
