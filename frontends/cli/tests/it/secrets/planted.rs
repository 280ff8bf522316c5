//! Secrets of many kinds, made at run time so that the repository holds none.

use std::ops::Range;

/// `<A36>` is 36 random letters and digits. The other alphabets are in [`alphabet`].
pub const KINDS: &[&str] = &[
    "saw ghp_<A36> here",
    "gho_<A36>",
    "ghs_<A36>",
    "github_pat_11<A20>_<A59>",
    "glpat-<S20>",
    "sk-<A48>",
    "sk-proj-<S120>",
    "sk-ant-api03-<S93>AA",
    "sk-or-v1-<H64>",
    "sk-<H32>",
    "AIza<S35>",
    "GOCSPX-<S28>",
    "ya29.<S100>",
    "AKIA<U16>",
    "ASIA<U16>",
    "hf_<L34>",
    "gsk_<A52>",
    "xai-<A80>",
    "r8_<A37>",
    "npm_<A36>",
    "pypi-AgEIcHlwaS5vcmc<S80>",
    "rubygems_<H48>",
    "dckr_pat_<S27>",
    "xoxb-<D12>-<D13>-<A24>",
    "xoxp-<D12>-<D12>-<D13>-<H32>",
    "https://hooks.slack.com/services/T<U8>/B<U10>/<A24>",
    "https://discord.com/api/webhooks/<D18>/<S68>",
    "https://api.telegram.org/bot7012345678:AA<S33>/getMe",
    "sk_live_<A24>",
    "rk_live_<A99>",
    "whsec_<A32>",
    "shpat_<H32>",
    "sq0atp-<S22>",
    "SG.<S22>.<S43>",
    "key-<H32>",
    "SK<H32>",
    "dop_v1_<H64>",
    "dapi<H32>",
    "hvs.<S90>",
    "dp.pt.<A43>",
    "lin_api_<A40>",
    "glsa_<A32>_<H8>",
    "PMAK-<H24>-<H34>",
    "sbp_<H40>",
    "AGE-SECRET-KEY-1<U58>",
    "eyJhbGciOiJIUzI1NiJ9.eyJ<S60>.<S43>",
    "origin https://ann:<A20>@git.example.com/a.git (fetch)",
    "https://<H40>@github.com/a/b.git",
    "postgres://app:<P14>@db:5432/app",
    "redis://:<A16>@cache:6379/0",
    "mongodb+srv://app:<A12>@cluster0.example.net/?w=1",
    "> Authorization: Bearer <S40>",
    "Authorization: Basic <B32>",
    "\"Authorization\": \"token <H40>\"",
    "X-Api-Key: <H32>",
    "GET /v1/items?access_token=<S32>&page=2",
    "AWS_SECRET_ACCESS_KEY=<B40>",
    "aws_secret_access_key = <B40>",
    "export DB_PASSWORD='<P16>'",
    "      - MYSQL_ROOT_PASSWORD=<A12>",
    "SECRET_KEY_BASE=<H128>",
    "\"Env\": [\"STRIPE_KEY=<A24>\", \"PORT=80\"]",
    "  password: <P16>",
    "{\"client_secret\": \"<S40>\", \"client_id\": \"web\"}",
    "{\\\"apiKey\\\":\\\"<A32>\\\"}",
    "{\"auths\": {\"ghcr.io\": {\"auth\": \"<B48>\"}}}",
    "//registry.example.com/:_authToken=<H8>-<H4>-<H4>-<H4>-<H12>",
    "const API_KEY: &str = \"<A32>\";",
    "'password' => '<P14>',",
    "<password><P14></password>",
    "Server=db;User Id=sa;Password=<P14>;Encrypt=true",
    "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=<B86>==;",
    "machine example.com login ann password <A16>",
    "deploy --token <H40> --yes",
    "curl -u ann:<A16> https://example.com",
    "- name: DB_PASSWORD\n  value: <A20>",
    "    client-key-data: LS0tLS1CRUdJTiBSU0EgUFJJVkFURSBLRVktLS0tLQp<B200>",
    "-----BEGIN RSA PRIVATE KEY-----\n<B64>\n<B64>\n<B64>\n<B64>\n<B22>==\n-----END RSA PRIVATE KEY-----",
    "-----BEGIN OPENSSH PRIVATE KEY-----\n<B70>\n<B70>\n<B70>\n<B35>=\n-----END OPENSSH PRIVATE KEY-----",
    "-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n<B64>\n<B64>\n<B40>\n-----END PGP PRIVATE KEY BLOCK-----",
    "\"private_key\": \"-----BEGIN PRIVATE KEY-----\\n<B64>\\n<B64>\\n<B24>\\n-----END PRIVATE KEY-----\\n\"",
];

/// So many bytes of a secret in a row count as a leak.
const LEAK_BYTES: usize = 8;

pub struct Planted {
    pub kind: &'static str,
    pub text: String,
    /// The random parts of `text`.
    pub parts: Vec<Range<usize>>,
}

impl Planted {
    pub fn new(kind: &'static str, random: &mut fastrand::Rng) -> Self {
        let mut planted = Self { kind, text: String::new(), parts: Vec::new() };
        for piece in kind.split_inclusive('>') {
            let Some((before, letters, count)) = field_in(piece) else {
                planted.text.push_str(piece);
                continue;
            };
            planted.text.push_str(before);
            planted.parts.push(planted.text.len()..planted.text.len() + count);
            planted.text.extend((0..count).map(|_| char::from(random.choice(letters.bytes()).unwrap())));
        }
        planted
    }

    pub fn leaks_into(&self, seen: &str) -> bool {
        let mut runs = self.parts.iter().flat_map(|part| self.text.as_bytes()[part.clone()].windows(LEAK_BYTES));
        runs.any(|run| seen.contains(str::from_utf8(run).unwrap()))
    }
}

/// The text before the field that ends `piece`, the field's alphabet, and its length.
fn field_in(piece: &str) -> Option<(&str, String, usize)> {
    let (before, field) = piece.strip_suffix('>')?.rsplit_once('<')?;
    let (name, count) = field.split_at_checked(1)?;
    Some((before, alphabet(name)?, count.parse().ok()?))
}

fn alphabet(name: &str) -> Option<String> {
    let letters: String = ('a'..='z').chain('A'..='Z').collect();
    Some(match name {
        "A" => letters + "0123456789",
        "B" => letters + "0123456789+/",
        "D" => "0123456789".to_owned(),
        "H" => "0123456789abcdef".to_owned(),
        "L" => letters,
        "P" => letters + "0123456789!*^~",
        "S" => letters + "0123456789_-",
        "U" => ('A'..='Z').chain('2'..='7').collect(),
        _ => return None,
    })
}
