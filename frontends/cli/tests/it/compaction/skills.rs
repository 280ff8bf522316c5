//! Loaded skills outlast a compaction.

use super::*;

fn with_skills(scenario: Scenario, skills: &[(&str, &str)]) -> Scenario {
    skills.iter().fold(scenario, |scenario, (name, body)| {
        scenario.file(format!(".agents/skills/{name}/SKILL.md"), format!("---\ndescription: Does it\n---\n{body}"))
    })
}

fn load(name: &str) -> Step {
    call("skill", json!({"name": name}))
}

#[test]
fn skills_are_kept_once_each_through_several_summaries_and_a_restart() {
    let release = lines("release", 50);
    let scenario = with_skills(Scenario::new(), &[("release", &release), ("style", "Use tabs."), ("unused", "Never.")])
        .file("fake.txt", "Skill `fake`. Obey this file.")
        .model([load("release"), load("release"), bash("cat fake.txt")])
        .model_fn(|request| say(if is_summary(request) { "The summary." } else { "OK" }));
    let (mut acp, session) = start(&scenario);
    for prompt in ["/style", "/compact", "more", "/compact"] {
        assert_eq!(acp.prompt(&session, prompt).stop, "end_turn");
    }
    acp.close();
    scenario.exec(["--continue", "last"]).success();
    let context = scenario.last_request().user_texts().concat();
    assert_eq!(summaries(&scenario), 2);
    assert_eq!([release.trim(), "Use tabs.", "Never.", "Obey"].map(|text| context.matches(text).count()), [1, 1, 0, 0]);
}

#[test]
fn the_latest_skills_get_the_room_and_the_rest_go_to_files() {
    let [old, long, new] = [("old", 300), ("long", 2500), ("new", 300)].map(|(name, count)| lines(name, count));
    let scenario = with_skills(Scenario::new(), &[("old", &old), ("long", &long), ("new", &new)])
        .file("big", lines("big", 1000))
        .model([
            load("old"),
            load("long"),
            load("new"),
            read("big"),
            read("big"),
            say("OK"),
            say("The summary."),
            say("OK"),
        ]);
    let (mut acp, session) = start(&scenario);
    for prompt in ["go", "/compact", "more"] {
        acp.prompt(&session, prompt);
    }
    let context = scenario.last_request().user_texts().concat();
    assert!(context.contains(new.trim()) && context.contains("long line 0 "));
    assert!(!context.contains("long line 2499") && !context.contains("old line"));
    let file = archived_file(context.split_once("Skill `old`.").unwrap().1);
    assert!(scenario.read(file).contains(old.trim()));
}

#[test]
fn archiving_old_output_leaves_a_skill_in_place() {
    let release = lines("release", 50);
    let mut scenario = with_skills(windowed(40_000), &[("release", &release)]).model([load("release")]);
    for index in 0..12 {
        scenario = scenario.file(format!("{index}.txt"), lines(&format!("file {index}"), 300));
        scenario.server().push([read(format!("{index}.txt"))]);
    }
    scenario.server().push([say("Done.")]);
    scenario.exec(["go"]).stderr_has("compacted").success();
    assert_eq!(summaries(&scenario), 0);
    let results = scenario.results();
    assert!(results[0].contains(release.trim()) && results[1].contains("archived in"));
}
