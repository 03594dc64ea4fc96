// Rayon. Usage: rayon WORKLOAD SIZE THREADS
use rayon::prelude::*;

fn fib(n: i64) -> i64 {
    if n < 2 {
        return n;
    }
    let (a, b) = rayon::join(|| fib(n - 1), || fib(n - 2));
    a + b
}

fn skynet(first: i64, count: i64) -> i64 {
    if count == 1 {
        return first;
    }
    (0..10usize)
        .into_par_iter()
        .with_max_len(1)
        .map(|i| skynet(first + i as i64 * count / 10, count / 10))
        .sum()
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let size: i64 = args[2].parse().unwrap();
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(args[3].parse().unwrap())
        .build()
        .unwrap();
    pool.install(|| {
        fib(20);
        let start = std::time::Instant::now();
        let checksum = match args[1].as_str() {
            "fib" => fib(size),
            "skynet" => skynet(0, size),
            _ => std::process::exit(2),
        };
        println!(
            "{} {:.6} {}",
            args[1],
            start.elapsed().as_secs_f64(),
            checksum
        );
    });
}
