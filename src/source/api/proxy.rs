//! Chooses the proxy as kubectl does, by the rules of golang.org/x/net/http/httpproxy.

use std::net::IpAddr;

use anyhow::{Context, Result};
use http::Uri;
use ipnet::IpNet;

/// Returns the proxy for `server`, if any. `configured` is the kubeconfig's `proxy-url`, which overrides the
/// environment.
pub fn choose(
    server: &Uri,
    configured: Option<&str>,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>> {
    if let Some(configured) = configured.filter(|url| !url.is_empty()) {
        return configured.parse().map(Some).context("proxy-url is not a URL");
    }
    let variable =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&environment).find(|value| !value.is_empty());
    let (name, default_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let Some(proxy) = variable(name) else { return Ok(None) };

    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(default_port);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let exceptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_local || exceptions.split(',').any(|exception| covers(exception.trim(), &host, port)) {
        return Ok(None);
    }
    let url = if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
    url.parse().map(Some).with_context(|| format!("{name} is not a URL"))
}

/// Whether an entry of `NO_PROXY` matches the server. A malformed entry matches nothing.
fn covers(exception: &str, host: &str, port: u16) -> bool {
    if exception == "*" {
        return true;
    }
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = exception.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    // The last colon starts a port, unless the entry is a bare IPv6 address.
    let name = match exception.rsplit_once(':') {
        Some((name, only_port)) if exception.parse::<IpAddr>().is_err() => {
            if only_port.parse() != Ok(port) {
                return false;
            }
            name.trim_matches(['[', ']'])
        }
        _ => exception,
    };
    if let Some(address) = address {
        return name.parse() == Ok(address);
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(parent) => host.ends_with(&format!(".{parent}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, configured: Option<&str>, no_proxy: &str) -> Option<String> {
        let environment = |name: &str| match name {
            "https_proxy" => Some("proxy.example:3128".into()),
            "NO_PROXY" => Some(no_proxy.into()),
            _ => None,
        };
        choose(&server.parse().unwrap(), configured, environment).unwrap().map(|url| url.to_string())
    }

    #[test]
    fn the_environment_is_read_as_kubectl_reads_it() {
        for (server, no_proxy, proxied) in [
            ("https://api.example", "", true),
            ("http://api.example", "", false),
            ("https://127.0.0.2:6443", "", false),
            ("https://[::1]:6443", "", false),
            ("https://localhost:6443", "", false),
            ("https://api.example", "other.example,", true),
            ("https://api.example", "other.example,, API.example ,", false),
            ("https://api.example", "<local>,a:b:c,example", false),
            ("https://api.example", "ample", true),
            ("https://api.example", ".api.example", true),
            ("https://api.example", "*.example", false),
            ("https://api.example", "api.example:443", false),
            ("https://api.example:6443", "api.example:443", true),
            ("https://192.0.2.7", "*", false),
            ("https://192.0.2.7", "192.0.2.0/24", false),
            ("https://192.0.2.7", "198.51.100.0/24,2.7", true),
            ("https://[2001:db8::1]", "2001:db8:0::1", false),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", false),
        ] {
            let expected = if proxied { Some("http://proxy.example:3128/".to_owned()) } else { None };
            assert_eq!(chosen(server, None, no_proxy), expected, "{server} with NO_PROXY={no_proxy}");
        }
    }

    #[test]
    fn the_kubeconfig_overrides_the_environment() {
        let configured = "socks5://tunnel.example:1080/";
        assert_eq!(chosen("https://127.0.0.1:6443", Some(configured), "*").as_deref(), Some(configured));
    }
}
