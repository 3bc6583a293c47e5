# Its work depends on the hash seed and on random numbers.
my %seen;
$seen{"k" . int rand 500}++ for 1 .. 5000;
print((keys %seen)[0], "\n");
