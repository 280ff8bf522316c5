//! Which secrets are found, and what is left alone.

use mcode_conformance::{Scenario, Step, bash, call, read};
use serde_json::json;

use super::planted::{KINDS, Planted};
use super::{assert_kept, run, secret, sent_and_stored};

const SAMPLES: usize = 10;

#[track_caller]
fn assert_98_percent_kept(secrets: &[Planted], seen: &[String]) {
    let leaked = secrets.iter().zip(seen).filter(|(secret, seen)| secret.leaks_into(seen));
    let leaked: Vec<_> = leaked.map(|(secret, _)| (secret.kind, &secret.text)).collect();
    eprintln!("{} of {} secrets of {} kinds leaked: {leaked:#?}", leaked.len(), secrets.len(), KINDS.len());
    assert!(leaked.len() * 50 <= secrets.len());
}

#[test]
fn secrets_that_nothing_announced_are_found_by_their_shape_or_their_name() {
    let mut random = fastrand::Rng::with_seed(1);
    let scenario = Scenario::new();
    let mut secrets = Vec::new();
    for sample in 0..SAMPLES {
        let batch: Vec<_> = KINDS.iter().map(|kind| Planted::new(kind, &mut random)).collect();
        scenario.write(format!("{sample}.log"), batch.iter().map(|it| format!("{}\n", it.text)).collect::<String>());
        secrets.extend(batch);
    }
    let step = |sample| if sample % 2 == 0 { bash(format!("cat {sample}.log")) } else { read(format!("{sample}.log")) };
    run(&scenario, (0..SAMPLES).map(step));
    let results = scenario.results();
    assert!(results.iter().all(|result| result.contains("Server=db;User Id=sa;Password=")));
    let seen: Vec<_> = results.into_iter().flat_map(|result| vec![result; KINDS.len()]).collect();
    assert_98_percent_kept(&secrets, &seen);
}

/// Gives each kind a file in which byte `cut` falls inside the secret, with `after` bytes from there to the end.
fn cut_through_each_kind(seed: u64, cut: usize, after: usize, step: impl Fn(&str) -> Step) {
    let mut random = fastrand::Rng::with_seed(seed);
    let scenario = Scenario::new().model_settings("limit: {context: 8000000, output: 1000}");
    let mut secrets = Vec::new();
    let mut seen = Vec::new();
    for (index, kind) in KINDS.iter().enumerate() {
        let secret = Planted::new(kind, &mut random);
        let inside = random.usize(secret.parts.iter().max_by_key(|part| part.len()).unwrap().clone());
        let rest = secret.text.len() - inside;
        let text = format!("{:>cut$}{}{:>2$}", &secret.text[..inside], &secret.text[inside..], after - rest, cut = cut);
        scenario.write(index.to_string(), text.replacen(' ', "@", 1));
        secrets.push(secret);
    }
    // A session for each few keeps the requests small.
    for indices in Vec::from_iter(0..KINDS.len()).chunks(12) {
        run(&scenario, [indices.iter().map(|index| step(&index.to_string())).reduce(Step::and).unwrap()]);
        seen.extend(scenario.results());
    }
    assert!(seen.iter().filter(|result| result.contains("[mask")).count() * 2 > seen.len());
    assert_98_percent_kept(&secrets, &seen);
}

#[test]
fn the_start_of_long_output_may_end_inside_a_secret() {
    cut_through_each_kind(2, 10_000, 25_000, |file| bash(format!("cat {file}")));
}

#[test]
fn the_end_of_long_output_may_start_inside_a_secret() {
    cut_through_each_kind(3, 15_000, 20_000, |file| bash(format!("cat {file}")));
}

#[test]
fn a_long_line_may_be_cut_inside_a_secret() {
    cut_through_each_kind(4, 2000, 1000, |file| read(file));
}

#[test]
fn a_page_or_a_search_may_start_inside_a_key() {
    let kind = KINDS.iter().find(|kind| kind.contains("BEGIN RSA")).unwrap();
    let [paged, searched, in_line] = [secret(kind, 1), secret(kind, 2), secret("ghp_<A36>", 3)];
    let scenario = Scenario::new()
        .file("paged.txt", &paged.text)
        .file("searched.txt", &searched.text)
        .file("line.txt", format!("needle{:372}{}{:500}", "", in_line.text, ""));
    let steps = [
        call("read", json!({"path": "paged.txt", "offset": 3, "limit": 2})),
        call("grep", json!({"pattern": ".{64}", "path": "searched.txt", "offset": 1})),
        call("grep", json!({"pattern": "needle"})),
    ];
    run(&scenario, steps);
    assert!(scenario.results().iter().all(|result| result.contains("[masked:")));
    assert_kept(&[&paged, &searched, &in_line], &sent_and_stored(&scenario));
}

#[test]
fn a_constant_a_database_clients_option_and_a_seed_phrase_are_found() {
    let [defined, in_option] = [1, 2].map(|seed| secret("<A24>", seed));
    let phrase = "legal winner thank year wave sausage worth useful legal winner thank yellow";
    let ordinary = "define('DB_NAME', 'shop2024db');\nos.getenv('API_TOKEN', 'none')\nmysql -p shop2024db";
    let scenario = Scenario::new()
        .file("wp-config.php", format!("define( 'DB_PASSWORD', '{}' );\n", defined.text))
        .file("backup.sh", format!("mysqldump -uroot -p{} shop\n{ordinary}\n", in_option.text))
        .file(".env", format!("MNEMONIC=\"{phrase}\"\n"));
    let seen = run(&scenario, [bash("cat .env wp-config.php backup.sh")]) + &sent_and_stored(&scenario);
    assert_kept(&[&defined, &in_option], &seen);
    assert!(!seen.contains("sausage"));
    assert!(scenario.results()[0].ends_with(ordinary));
}

#[test]
fn a_known_value_is_found_without_its_name_and_in_part() {
    let [variable, in_env, nested, in_home, named] = [1, 2, 3, 4, 5].map(|seed| secret("<A24>", seed));
    let scenario = Scenario::new()
        .env("DEPLOY_TOKEN", &variable.text)
        .env("ADMIN_PASSWORD", "correcthorsebattery")
        .file(".env", format!("SIGNING={0}{0}\r\nDB_PASS=\"two w0rds\" # mine\r\n", in_env.text))
        .file("services/api/.env.production", format!("MAIL_PASSWORD={}\n", nested.text))
        .file("config/master.key", &named.text)
        .home_file(".npmrc", format!("//example.com/:_authToken={}\n", in_home.text));
    let steps = [
        "echo $DEPLOY_TOKEN $ADMIN_PASSWORD; echo ${DEPLOY_TOKEN:3:14}",
        "cut -d= -f2 .env services/*/.e*",
        "tail -c 20 ~/.npm*",
        "head -c 18 config/master.key",
    ];
    let seen = run(&scenario, steps.map(bash)) + &sent_and_stored(&scenario);
    assert_kept(&[&variable, &in_env, &nested, &in_home, &named], &seen);
    assert!(!seen.contains("correcthorse") && !seen.contains("w0rds"));
}

#[test]
fn names_and_ordinary_settings_stay() {
    let settings = "PORT=3000\nDB_NAME=mastodon\nTOKEN_URL=https://example.com/token\nMAX_TOKENS=4096\n\
                    API_KEY=your-key-here\nAUTH=keycloak\nCREDENTIALS=account.json\nSSH_KEY=/home/ann/.ssh/id\nJWT_SECRET=${OTHER}\n\
                    COMMIT_SHA=9fceb02d0ae598e95dc970b74767f19372d61af8\nDATABASE_URL=postgres://postgres:postgres@db/app\n";
    let code = "let token = lexer.next_token();\npassword: Option<String>,\nprivate_key: Ed25519PrivateKey\n\
                --- PASS: TestLogin2 (0.00s)\nconst MASK_KEY = 0x08000000;\nuse mastodon;\n\
                \"integrity\": \"sha512-9fceb02d0ae598e95dc970b74767f19372d61af8Zm9vYmFy==\"\nhttp://localhost:3000";
    let scenario = Scenario::new().file(".env", format!("{settings}DB_PASSWORD=mastodon\n")).file("a.txt", code);
    run(&scenario, [bash("cat .env"), bash("cat a.txt")]);
    let results = scenario.results();
    assert!(results[0].starts_with(&format!("{settings}DB_PASSWORD=[masked:")), "{}", results[0]);
    assert_eq!(results[1], code);
}
