//! Argo CD's cluster secret, read into a client's configuration.
//!
//! No type here is `Debug`, and no error quotes a value. Each error ends the sentence
//! "its secret argocd/prod ".

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::Uri;
use kube::config::AuthInfo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::ParsedCertificate;
use serde_json::{Map, Value, json};

use crate::model::IN_CLUSTER_SERVER;
use crate::workloads::object::Fields;

use super::call::DEADLINE;
use super::config;
use super::exec::{Issued, Provider};

pub struct ClusterSecret {
    server: String,
    config: Value,
    token: String,
    /// In PEM.
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl ClusterSecret {
    /// `data` is the Secret's.
    pub fn read(data: &Value) -> Result<Self, String> {
        let text = |key| decode(data, key).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let config = match text("/config")?.trim_start_matches('\u{feff}').trim() {
            "" => Value::Null,
            json => config::read(json).map_err(|error| {
                let (line, column) = (error.line(), error.column());
                format!("has a config that is not JSON: correct it at line {line}, column {column}")
            })?,
        };
        Ok(Self {
            server: text("/server")?.trim().trim_end_matches('/').to_owned(),
            token: config.text("/bearerToken").trim().to_owned(),
            certificate: decode(&config, "/tlsClientConfig/certData")?,
            key: decode(&config, "/tlsClientConfig/keyData")?,
            config,
        })
    }

    /// The command that gives its credentials, chosen as Argo CD chooses.
    pub fn provider(&self) -> Option<Provider> {
        let (aws, exec) = (self.config.at("/awsAuthConfig"), self.config.at("/execProviderConfig"));
        if aws.is_object() {
            return Some(aws_provider(aws));
        }
        let string = |value: &Value| value.text("").to_owned();
        let env = exec.at("/env").as_object().into_iter().flatten();
        exec.is_object().then(|| Provider {
            command: exec.text("/command").to_owned(),
            args: exec.items("/args").iter().map(string).collect(),
            env: env.map(|(name, value)| (name.clone(), string(value))).collect(),
            api_version: exec.text("/apiVersion").to_owned(),
            cluster: exec.is_true("/provideClusterInfo").then(|| self.cluster_info()),
        })
    }

    /// As client-go tells a command of its cluster, which leaves out what is not set.
    fn cluster_info(&self) -> Value {
        let tls = self.config.at("/tlsClientConfig");
        let fields = [
            ("server", json!(self.server)),
            ("tls-server-name", json!(tls.text("/serverName"))),
            ("insecure-skip-tls-verify", json!(tls.is_true("/insecure"))),
            ("certificate-authority-data", json!(tls.text("/caData").replace(['\r', '\n'], ""))),
            ("proxy-url", json!(self.config.text("/proxyUrl"))),
            ("disable-compression", json!(self.config.is_true("/disableCompression"))),
            ("config", self.config.at("/execProviderConfig/config").clone()),
        ];
        let set = fields.into_iter().filter(|(_, value)| !value.is_null() && value != "" && value != false);
        set.map(|(key, value)| (key.to_owned(), value)).collect::<Map<_, _>>().into()
    }

    /// Takes what its command gave in place of its own.
    pub fn adopt(&mut self, issued: Issued) {
        self.token = issued.token;
        if !issued.certificate.is_empty() {
            (self.certificate, self.key) = (issued.certificate.into(), issued.key.into());
        }
    }

    pub fn client_config(&self, hub: &kube::Config) -> Result<kube::Config, String> {
        let (username, password) = (self.config.text("/username"), self.config.text("/password"));
        let in_cluster = self.server == IN_CLUSTER_SERVER;
        let mut config = if in_cluster { hub.clone() } else { self.endpoint()? };
        if in_cluster && self.token.is_empty() && username.is_empty() {
            return Ok(config);
        }
        if self.certificate.is_empty() != self.key.is_empty() {
            return Err("has only one of certData and keyData: add the other".to_owned());
        }
        if is_before_version_3(&self.certificate) {
            return Err("has a client certificate of X.509 version 1, which echelon cannot use: \
                        sign it again with an extension, such as extendedKeyUsage=clientAuth"
                .to_owned());
        }
        let some = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let basic = self.token.is_empty() && !username.is_empty();
        config.auth_info = AuthInfo {
            token: some(&self.token).map(Into::into),
            username: basic.then(|| username.to_owned()),
            password: basic.then(|| password.into()),
            client_certificate_data: some(&BASE64.encode(&self.certificate)),
            client_key_data: some(&BASE64.encode(&self.key)).map(Into::into),
            ..AuthInfo::default()
        };
        Ok(config)
    }

    /// What a server could repeat in an error, in each form in which it is sent.
    pub fn confidential(&self) -> Vec<String> {
        let (username, password) = (self.config.text("/username"), self.config.text("/password"));
        let mut secrets = vec![self.token.clone()];
        if !password.is_empty() {
            secrets.extend([BASE64.encode(format!("{username}:{password}")), password.to_owned()]);
        }
        secrets.retain(|secret| !secret.is_empty());
        secrets
    }

    fn endpoint(&self) -> Result<kube::Config, String> {
        let server = url(&self.server, &["https", "http"]);
        let server = server.filter(|url| url.authority().is_some_and(|at| !at.as_str().contains('@')));
        let mut config =
            kube::Config::new(server.ok_or("has a server that is no plain URL: write it as https://HOST:PORT")?);
        // Each round of reading is the retry, and a write must be decided again first.
        config.default_retry = false;
        config.connect_timeout = Some(DEADLINE * 2);
        config.proxy_url = match self.config.text("/proxyUrl") {
            "" => None,
            proxy => Some(
                url(proxy, &["http", "https", "socks5"])
                    .ok_or("has a proxyUrl that cannot be used: write an http, https or socks5 URL")?,
            ),
        };
        let tls = self.config.at("/tlsClientConfig");
        config.accept_invalid_certs = tls.is_true("/insecure");
        config.tls_server_name = Some(tls.text("/serverName").to_owned()).filter(|name| !name.is_empty());
        config.root_cert = match decode(&self.config, "/tlsClientConfig/caData")? {
            // Saves loading the system's roots, which nothing would look at.
            _ if config.accept_invalid_certs => Some(Vec::new()),
            pem if pem.is_empty() => None,
            pem => Some(
                certificates(&pem).ok_or("has a caData that holds no certificate: write the base64 of a PEM file")?,
            ),
        };
        Ok(config)
    }
}

fn aws_provider(aws: &Value) -> Provider {
    let flags = [("--cluster-name", "/clusterName"), ("--role-arn", "/roleARN"), ("--profile", "/profile")];
    let given = flags.into_iter().filter(|(_, field)| !aws.text(field).is_empty());
    let args = given.flat_map(|(flag, field)| [flag, aws.text(field)]);
    Provider {
        command: "argocd-k8s-auth".to_owned(),
        args: ["aws"].into_iter().chain(args).map(str::to_owned).collect(),
        env: BTreeMap::new(),
        api_version: String::new(),
        cluster: None,
    }
}

/// Go skips line breaks in base64, so they are common there.
fn decode(object: &Value, field: &str) -> Result<Vec<u8>, String> {
    let text = object.text(field).replace(['\r', '\n'], "");
    BASE64.decode(text).map_err(|_| {
        let name = field.rsplit('/').next().unwrap_or(field);
        format!("has a {name} that is not base64: encode it")
    })
}

fn url(text: &str, schemes: &[&str]) -> Option<Uri> {
    let url: Uri = text.parse().ok()?;
    schemes.contains(&url.scheme_str()?).then_some(url)
}

fn certificates(pem: &[u8]) -> Option<Vec<Vec<u8>>> {
    let all = CertificateDer::pem_slice_iter(pem).map(|der| der.ok().map(|der| der.to_vec()));
    all.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
}

/// `openssl x509 -req` makes such certificates unless it is given an extension. Go accepts them, and rustls does not.
fn is_before_version_3(pem: &[u8]) -> bool {
    let Ok(certificate) = CertificateDer::from_pem_slice(pem) else {
        return false;
    };
    // rustls has no variant of its own for this error, and passes on its parser's.
    ParsedCertificate::try_from(&certificate).is_err_and(|error| error.to_string().contains("UnsupportedCertVersion"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aws_goes_before_any_other_command_and_runs_as_under_argo_cd() {
        let config = json!({
            "awsAuthConfig": {"clusterName": "eu 1", "roleARN": "arn:role", "profile": ""},
            "execProviderConfig": {"command": "other"},
        });
        let data = json!({"config": BASE64.encode(config.to_string())});
        let provider = ClusterSecret::read(&data).unwrap().provider().unwrap();
        assert_eq!(provider.command, "argocd-k8s-auth");
        assert_eq!(provider.args, ["aws", "--cluster-name", "eu 1", "--role-arn", "arn:role"]);
    }

    fn secret(config: &str) -> ClusterSecret {
        ClusterSecret::read(&json!({"server": BASE64.encode("https://eu.test"), "config": BASE64.encode(config)}))
            .unwrap()
    }

    fn client_config(config: &str) -> Result<kube::Config, String> {
        secret(config).client_config(&kube::Config::new(Uri::from_static("https://hub.test")))
    }

    #[test]
    fn a_key_is_read_in_any_case_and_the_last_spelling_wins() {
        let aws = secret(r#"{"AWSAuthConfig": {"clustername": "eu", "roleArn": "old", "ROLEARN": "new"}}"#);
        assert_eq!(aws.provider().unwrap().args, ["aws", "--cluster-name", "eu", "--role-arn", "new"]);

        let config = r#"{"proxyURL": "http://proxy.test", "awsAuthConfig": null,
            "TLSClientConfig": {"ServerName": "api"}, "tlsclientconfig": {"Insecure": true, "serverName": null}}"#;
        assert!(secret(config).provider().is_none());
        let config = client_config(config).unwrap();
        assert_eq!(config.proxy_url.unwrap(), "http://proxy.test");
        assert_eq!((config.tls_server_name.as_deref(), config.accept_invalid_certs), (Some("api"), true));

        let exec = secret(r#"{"ExecProviderConfig": {"Command": "login", "Env": {"Command": "a", "command": "b"}}}"#);
        assert_eq!(exec.provider().unwrap().env.len(), 2, "the keys of a map are data");
    }

    #[test]
    fn a_certificate_of_version_1_is_named_with_the_cure() {
        let certificate = "-----BEGIN CERTIFICATE-----
MIIBEjCBuQIUGmZTFnv5Y4zJJLAOWVXhLAqlKZQwCgYIKoZIzj0EAwIwDDEKMAgG
A1UEAwwBYTAeFw0yNjEyMzAwNTIyMDFaFw0yNzAxMjkwNTIyMDFaMAwxCjAIBgNV
BAMMAWEwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAATmyF0VEBcBbWh0u7Xuzkvk
ZZmRtjR2YBpfjVf0rYQMkQyMTjgO+yHudhb3RiklVmLXaPLsrpYJI6w0evlLOqiY
MAoGCCqGSM49BAMCA0gAMEUCIQDfCcrhA9oLtm5G3hx7kQBMCAHByhMm690a2CyP
yu/krgIgFvGOmUdgwrIug3xwxcrytx0yLx/RU6PJ5EvdqNBK828=
-----END CERTIFICATE-----";
        let tls = json!({"certData": BASE64.encode(certificate), "keyData": BASE64.encode("key")});
        let problem = client_config(&json!({"tlsClientConfig": tls}).to_string()).err().unwrap_or_default();
        assert!(problem.contains("version 1") && problem.contains("extendedKeyUsage"), "{problem}");
    }
}
