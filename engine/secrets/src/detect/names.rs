//! What the name of a variable or a setting says about its value.

use super::is_among;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A person may have chosen it, so it can be short and made of words.
    Password,
    Token,
    /// `auth` holds either a token or the name of a method, such as `oauth2`.
    Auth,
    /// The name is also used for other things, so only a random value counts.
    Doubtful,
    /// The name says that it is no secret, as in `TOKEN_URL` or `PUBLIC_KEY`.
    Setting,
    Other,
}

const PASSWORDS: &str = "pass pwd pw";
const PASSWORD_ENDINGS: [&str; 3] = ["password", "passwd", "passphrase"];
const TOKENS: &str = "authorization bearer credential credentials creds jwt pat sessionid jsessionid phpsessid";
const TOKEN_ENDINGS: [&str; 6] = ["token", "secret", "apikey", "accesskey", "secretkey", "privatekey"];
const DOUBTFUL: &str = "key keys salt pepper cookie sig secrets tokens mnemonic webhook";
/// These make a `key` a secret one.
const KEY_QUALIFIERS: &str = "api access account admin app application auth client consumer deploy encryption hmac \
                              jwt license master private role secret service signing subscription";
/// These make a `key` an ordinary value.
const PUBLIC_KEYS: &str = "cache foreign gpg host idempotency partition primary pub public publishable site sort";
/// These make a `token` an ordinary value.
const PUBLIC_TOKENS: &str = "cancel continuation csrf idempotency next page pagination xsrf";
/// Last words that say which secret it is, or in what form.
const VARIANTS: &str = "b64 base base64 ci data dev hex live local new old plain prod production raw ro rw staging \
                        string test text value";
/// Last words that describe a secret, or that name something else which looks random.
const SETTINGS: &str = "address algorithm arn bucket checksum cmd command commit count digest dir domain enabled \
                        endpoint env expiry file fingerprint format hash header helper host id ids integrity length \
                        method mode model name path policy port prefix provider ref region rev sha sha1 sha256 size \
                        sock source store timeout ttl type uri url user username uuid version";

/// A quick test, which every name of a password or a token passes.
pub fn may_be_secret(name: &[u8]) -> bool {
    name.windows(2).enumerate().any(|(at, pair)| {
        let stems: &[&str] = match [pair[0] | 0x20, pair[1] | 0x20] {
            [b'p', b'a'] => &["pass", "pat"],
            [b'p', b'w' | b'e'] => &["pw", "pepper"],
            [b's', b'e'] => &["secret", "sess"],
            [b's', b'a' | b'i'] => &["salt", "sig"],
            [b'c', b'r' | b'o'] => &["cred", "cookie"],
            [b't', b'o'] => &["token"],
            [b'k', b'e'] => &["key"],
            [b'a', b'u'] => &["auth"],
            [b'b', b'e'] => &["bearer"],
            [b'j', b'w'] => &["jwt"],
            _ => &[],
        };
        stems
            .iter()
            .any(|stem| name.get(at..at + stem.len()).is_some_and(|it| it.eq_ignore_ascii_case(stem.as_bytes())))
    })
}

pub fn classify(name: &[u8]) -> Kind {
    let mut words = words_of(name);
    let is_variant = |word: &[u8]| is_among(word, VARIANTS) || word.iter().all(u8::is_ascii_digit);
    while words.len() > 1 && words.last().is_some_and(|word| is_variant(word)) {
        words.pop();
    }
    let Some((&last, earlier)) = words.split_last() else { return Kind::Other };
    let before = earlier.last().copied().unwrap_or_default();
    let is_public_key = last.eq_ignore_ascii_case(b"key") && is_among(before, PUBLIC_KEYS);
    let is_public_token = last.eq_ignore_ascii_case(b"token") && is_among(before, PUBLIC_TOKENS);
    if is_among(last, SETTINGS) || is_public_key || is_public_token {
        return Kind::Setting;
    }
    match kind_of_word(last) {
        // The shell's working directory.
        Kind::Password if name == b"PWD" => Kind::Setting,
        Kind::Doubtful if last.eq_ignore_ascii_case(b"key") && is_among(before, KEY_QUALIFIERS) => Kind::Token,
        Kind::Other if earlier.iter().any(|word| kind_of_word(word) != Kind::Other) => Kind::Doubtful,
        kind => kind,
    }
}

fn kind_of_word(word: &[u8]) -> Kind {
    let word = &word[..word.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |last| last + 1)];
    let is_ending = |ending: &&str| {
        word.len().checked_sub(ending.len()).is_some_and(|at| word[at..].eq_ignore_ascii_case(ending.as_bytes()))
    };
    if is_among(word, PASSWORDS) || PASSWORD_ENDINGS.iter().any(is_ending) {
        Kind::Password
    } else if is_among(word, TOKENS) || TOKEN_ENDINGS.iter().any(is_ending) {
        Kind::Token
    } else if word.eq_ignore_ascii_case(b"auth") {
        Kind::Auth
    } else if is_among(word, DOUBTFUL) {
        Kind::Doubtful
    } else {
        Kind::Other
    }
}

/// Splits at punctuation, and where a capital follows a small letter.
fn words_of(name: &[u8]) -> Vec<&[u8]> {
    let parts = name.split(|byte| !byte.is_ascii_alphanumeric());
    parts.flat_map(|part| part.chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_judged_by_its_last_words() {
        for (kind, names) in [
            (Kind::Password, "PGPASSWORD db.pass MYSQL_PWD adminPassword2 DB_PASSWORD_PROD GPG_PASSPHRASE"),
            (Kind::Auth, "_auth NEXT_PUBLIC_AUTH"),
            (
                Kind::Token,
                "_authToken SECRET_KEY_BASE aws_secret_access_key x-api-key GH_PAT CSRF_SECRET client-key-data",
            ),
            (Kind::Doubtful, "key STRIPE_KEY TOKEN_GITHUB GIT_CONFIG_KEY_0"),
            (Kind::Setting, "PWD SSH_AUTH_SOCK TOKEN_URL PASSWORD_FILE publicKey nextToken session_id"),
            (Kind::Other, "OLDPWD KEYBOARD author bypass tokenizer"),
        ] {
            for name in names.split(' ') {
                assert_eq!(classify(name.as_bytes()), kind, "{name}");
                assert!(may_be_secret(name.as_bytes()) || !matches!(kind, Kind::Password | Kind::Token), "{name}");
            }
        }
    }
}
