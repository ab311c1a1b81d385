"""The measurements in docs/performance.md. `./dev bench --help` lists them."""
