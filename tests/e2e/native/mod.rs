//! What is particular to the dynamic module. `make test-native` runs all other tests with it too.

mod equality;
mod host;
mod loading;

fn server(runtime: &str) -> String {
    format!("[server]\nlisten_http = '$HTTP'\nworkers = 2\nfilter_runtime = '{runtime}'\n")
}
