// Threads, unwinding and a child. The last line is how many single-precision additions it has done.
use std::{env, panic, process::Command, ptr, thread};

fn add(times: u32) -> f32 {
    let mut sum = 0f32;
    for _ in 0..times {
        sum = unsafe { ptr::read_volatile(&sum) } + 1.0;
    }
    sum
}

fn main() {
    let times = 100_000 * env::args().nth(1).unwrap().parse::<u32>().unwrap();
    let threads: Vec<_> = (0..8).map(|_| thread::spawn(move || add(times))).collect();
    for thread in threads {
        println!("{}", thread.join().unwrap() as u32);
    }
    panic::set_hook(Box::new(|_| println!("panicked")));
    println!("{}", panic::catch_unwind(|| vec![1][times as usize]).is_err());
    println!("{:?}", Command::new("echo").arg("child").env_clear().output().unwrap());
    println!("{}", 8 * u64::from(times));
}
