//! What people do in the page.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use mcode_conformance::*;
use serde_json::json;

use super::Web;
use super::page::{Device, Page};
use crate::tui::Tui;

const CART: &str = "\
export function total(items) {
  let sum = 0;
  for (const item of items) sum += item.price;
  return sum;
}

export function isEmpty(items) {
  return items.length === 0;
}

export function names(items) {
  return items.map((item) => item.name);
}

export function label(items) {
  return `${items.length} items`;
}
";
const SUMMARY: &str = "`total` ignored the **quantity**. It now counts it:\n\n```js\nsum += item.price * item.quantity; // \
    was: item.price\n```\n\n| Cart | Before | Now |\n|---|---|---|\n| 2 at $5 | 5 | 10 |\n\n- I also changed the label.";

/// Opens the page on a new session.
pub fn new_session(scenario: &Scenario, device: Device) -> Option<(Web, Page)> {
    let web = Web::start(scenario, &[]);
    let page = Page::open(&web.link(0), device)?;
    page.click("Start a session");
    Some((web, page))
}

fn a_task_goes_from_its_start_to_an_applied_change(device: Device) {
    let fixed = CART.replace("item.price;", "item.price * item.quantity;");
    let scenario = Scenario::new().file("cart.js", CART).committed().model([
        say("I will read the cart first.").and(read("cart.js")),
        edit("cart.js", "item.price;", "item.price * item.quantity;"),
        bash("sed -i 's/} items`/} things`/' cart.js && grep -n quantity cart.js"),
        say(SUMMARY).tokens(5200, 300),
        say("I will keep that in mind."),
    ]);
    let web = Web::start(&scenario, &[]);
    let Some(page) = Page::open(&web.link(0), device) else { return };
    page.click("In its own worktree").check_screen("empty-board").click("Start a session");
    page.send("The cart's total is wrong when I buy two of something").wait_for("I also changed the label.");
    page.wait_until_gone("Working…").check_screen("session");
    assert_eq!(page.texts(".markdown td"), ["2 at $5", "5", "10"]);
    assert_eq!(page.texts(".added mark"), ["* item.quantity"]);

    page.click("Changes").wait_for("things").click("Keep").wait_for("Kept").click("Undo").wait_for("Undone");
    page.click("Comment on line 3").fill("Your comment on line 3", "A quantity may be missing");
    page.wait_for("Send comments (1)").check_screen("review").click("Send comments (1)").wait_for("keep that in mind");
    assert!(scenario.last_request().mentions("A quantity may be missing"));
    assert_eq!(scenario.read("cart.js"), CART);

    page.wait_until_gone("Working…").click("Changes").click("Apply to my files…").wait_for("Apply to /");
    page.check_screen("apply").click("Apply").wait_for("Files changed in");
    assert_eq!(scenario.read("cart.js"), fixed);
    page.act(&["clickText", "Files changed in"])
        .click("Back to the board")
        .wait_for("Not running")
        .check_screen("board");
    page.click("Usage and cost").wait_for("By model").check_screen("usage");
}

#[test]
fn a_task_goes_from_its_start_to_an_applied_change_on_a_desktop() {
    a_task_goes_from_its_start_to_an_applied_change(Device::Desktop);
}

#[test]
fn a_task_goes_from_its_start_to_an_applied_change_on_a_phone() {
    a_task_goes_from_its_start_to_an_applied_change(Device::Phone);
}

#[test]
fn a_turn_that_began_in_the_terminal_is_answered_from_a_phone_and_the_first_answer_wins() {
    let scenario = Scenario::new().config("permissionMode: default").file("a.txt", "old\n");
    scenario.server().push([edit("a.txt", "old", "new"), bash("touch b.txt"), say("Both are done.")]);
    let tui = Tui::sized(&scenario, &["change it"], 120, 30);
    tui.wait_for("Allow once");
    let web = Web::start(&scenario, &[]);
    let Some(page) = Page::open(&web.link(0), Device::Phone) else { return };
    page.wait_for("Waiting for you").check_screen("board-waiting");
    assert_eq!(page.ask(&["run", "document.title"]), "(1) mcode");
    page.click("change it").wait_for("Allow this change?").check_screen("approval").click("Allow once");

    page.wait_for("Allow this command?");
    tui.wait_for("Run this command?");
    tui.press("1").wait_for("Both are done.");
    page.wait_until_gone("Allow this command?").wait_for("Both are done.");
    assert_eq!(scenario.read("a.txt"), "new\n");
    assert!(scenario.exists("b.txt"));
}

#[test]
fn the_terminal_interface_serves_the_page_too() {
    let scenario = Scenario::new().env("BROWSER", "true").model([say("Hello.")]);
    let tui = Tui::start(&scenario, &["greet me"]);
    tui.wait_for_answer("Hello.").send("/web").wait_for("/#");
    let screen = tui.screen();
    let link = screen.split_whitespace().find(|word| word.contains("/#")).unwrap();
    let Some(page) = Page::open(link, Device::Desktop) else { return };
    page.click("greet me").wait_for("Hello.");
}

#[test]
fn a_reload_and_a_dropped_connection_lose_and_repeat_nothing() {
    let holds = [Hold::new(), Hold::new()];
    let reply = say("One. ").hold(&holds[0]).say("Two. ").hold(&holds[1]).say("Three.");
    let scenario = Scenario::new().model([reply]);
    let web = Web::start(&scenario, &[]);
    let tunnel = Tunnel::to(web.address());
    let Some(page) = Page::open(&web.link(0).replace(&web.address(), &tunnel.address), Device::Phone) else { return };
    page.click("Start a session").send("Count").wait_for("One.").fill("Message", "我的草稿");

    page.act(&["reload"]).wait_for("One.");
    holds[0].release();
    page.wait_for("One. Two.");
    tunnel.set_open(false);
    page.wait_for("Not connected");
    holds[1].release();
    tunnel.set_open(true);
    page.wait_for("Three.").wait_until_gone("Working…").wait_until_gone("Not connected");
    assert_eq!(page.texts(".entries > *"), ["Count", "One. Two. Three."]);
    assert_eq!(page.texts(".composer textarea"), ["我的草稿"]);
    assert_eq!(scenario.requests().len(), 1);
}

/// Another port that leads to the server, as `ssh -L` makes one, and that can fail.
struct Tunnel {
    address: String,
    /// `None` while it is down.
    connections: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Tunnel {
    fn to(target: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let connections = Arc::new(Mutex::new(Some(Vec::new())));
        let shared = connections.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                let Some(open) = &mut *shared.lock().unwrap() else { continue };
                let server = TcpStream::connect(&target).unwrap();
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let mut from = from.try_clone().unwrap();
                    let mut to = to.try_clone().unwrap();
                    std::thread::spawn(move || {
                        let _ = std::io::copy(&mut from, &mut to);
                        let _ = to.shutdown(Shutdown::Both);
                    });
                }
                open.push(client);
            }
        });
        Self { address, connections }
    }

    fn set_open(&self, is_open: bool) {
        let old = std::mem::replace(&mut *self.connections.lock().unwrap(), is_open.then(Vec::new));
        for connection in old.unwrap_or_default() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }
}

#[test]
fn the_keyboard_alone_completes_attaches_steers_queues_and_stops() {
    let holds = [Hold::new(), Hold::new()];
    let scenario = Scenario::new().file("src/parser.rs", "fn parse() {}\n");
    scenario.server().push([say("Reading.").hold(&holds[0]).and(read("src/parser.rs")), say("Steered.")]);
    scenario.server().push([say("From the queue.").hold(&holds[1])]);
    let Some((_web, page)) = new_session(&scenario, Device::Desktop) else { return };
    page.wait_for("A new session").act(&["type", "/compa"]).wait_for("Summarise the conversation");
    page.check_screen("completion").fill("Message", "").act(&["type", "Explain @pars"]).wait_for("@src/parser.rs");
    let paste = "(async () => {
        const canvas = new OffscreenCanvas(32, 32);
        canvas.getContext('2d').fillRect(0, 0, 16, 16);
        const clipboardData = new DataTransfer();
        clipboardData.items.add(new File([await canvas.convertToBlob()], 'a.png', {type: 'image/png'}));
        document.activeElement.dispatchEvent(new ClipboardEvent('paste', {clipboardData}));
    })()";
    page.act(&["press", "Tab"]).act(&["run", paste]);
    eventually("the image", || page.texts(".thumbnails img").len() == 1);
    page.act(&["press", "Enter"]).wait_for("Reading.");
    assert!(scenario.request(0).mentions("fn parse() {}"));
    assert_eq!(page.texts(".prompt img").len(), 1);

    page.act(&["type", "Be brief\n"]);
    eventually("the steering", || page.texts(".composer textarea") == [""]);
    page.act(&["type", "Then this"]).act(&["press", "Alt+Enter"]).wait_for("Next turn").check_screen("queue");
    holds[0].release();
    page.wait_for("From the queue.");
    assert!(scenario.request(1).mentions("Be brief") && !scenario.request(1).mentions("Then this"));
    page.click("Stop").wait_for("The turn was stopped.");
}

#[test]
fn a_question_a_plan_and_a_rewind() {
    let steps = json!([{"question": "Which colour?", "options": ["Red", "Blue"]}, {"question": "Which size?", "options": ["S", "L"]}]);
    let scenario = Scenario::new().file("a.txt", "old\n").model([
        call("ask_user", json!({"steps": steps})),
        call("ExitPlanMode", json!({"plan": "1. Change **a.txt**\n2. Check it"})),
        edit("a.txt", "old", "new"),
        say("Changed."),
    ]);
    let Some((_web, page)) = new_session(&scenario, Device::Desktop) else { return };
    page.act(&["choose", "Mode", "Plan"]).act(&["choose", "Model", "m2"]).send("Plan it").click("Blue");
    page.click("L").check_screen("question");
    page.click("Send answer").wait_for("Check it").check_screen("plan");
    assert_eq!(scenario.results()[0], "Which colour?\n> Blue\nWhich size?\n> L");
    assert_eq!(scenario.last_request().model, "m2");
    let choices = page.texts(".question .actions > *");
    page.click(choices.iter().find(|label| label.contains("Auto")).unwrap()).wait_for("Changed.");

    page.wait_until_gone("Working…")
        .click("Go back")
        .wait_for("Changed files: 1")
        .act(&["clickText", "Changed files: 1"]);
    page.wait_for("Go back to before").check_screen("rewind").click("The conversation and the files");
    eventually("the prompt to come back", || page.texts(".composer textarea") == ["Plan it"]);
    page.wait_until_gone("Changed.");
    assert_eq!(scenario.read("a.txt"), "old\n");

    page.click("Go back").click("Undo the last rewind…").click("Take that back").wait_for("Changed.");
    assert_eq!(page.texts(".entries > :is(.prompt, .markdown)"), ["Plan it", "Changed."]);
}

#[test]
fn what_a_model_writes_stays_text_and_fetches_nothing() {
    let hostile = "<img src=x onerror=\"document.title='ran'\"> ![pixel](http://outside.test/p.png) \
        [click](javascript:alert(1)) <script>document.title='ran'</script> **注意：**请先备份。";
    let scenario = Scenario::new().model([bash(format!("cat <<'END'\n{hostile}\nEND")), say(hostile)]);
    let Some((web, page)) = new_session(&scenario, Device::Desktop) else { return };
    page.send("<b>go</b>");
    eventually("the answer", || page.texts(".markdown").concat().contains("请先备份"));
    assert_eq!(page.texts(".markdown a"), ["pixel"]);
    assert_eq!(page.texts(".markdown strong"), ["注意："]);
    assert!(page.texts(".entries :is(img, script, b)").is_empty());
    assert_eq!(page.ask(&["run", "document.title"]), "mcode");
    let requests: Vec<String> = serde_json::from_value(page.ask(&["requests"])).unwrap();
    assert!(requests.iter().all(|url| url.contains(&web.address())), "{requests:?}");

    let attempts = "Promise.allSettled([
        (async () => document.body.innerHTML = '<i>markup</i>')(),
        fetch('http://127.0.0.1:1/', {mode: 'no-cors'}),
    ]).then(all => all.map(it => it.status))";
    assert_eq!(page.ask(&["run", attempts]), json!(["rejected", "rejected"]));
    assert!(page.ask(&["faults"]).to_string().contains("connect-src 'self'"));
    assert_eq!(page.ask(&["run", "[document.cookie, /^#\\w/.test(location.hash)]"]), json!(["", false]));
}

#[test]
fn a_chinese_browser_gets_chinese_and_a_used_link_lets_nobody_in() {
    let scenario = Scenario::new().config("permissionMode: default").model([bash("touch a"), say("好了。")]);
    let web = Web::start(&scenario, &[]);
    let Some(page) = Page::open(&web.link(0), Device::ChinesePhone) else { return };
    page.click("新建会话").fill("消息", "创建一个文件").click("发送").wait_for("允许运行这条命令吗？");
    page.check_screen("chinese");
    eventually("the engine's words in Chinese", || {
        page.texts(".question button").iter().all(|label| !label.is_ascii())
    });

    let Some(stranger) = Page::open(&web.link(0), Device::Desktop) else { return };
    stranger.wait_for("This browser is not signed in").check_screen("signed-out");
    stranger.act(&["open", &web.link(1)]).wait_for("Waiting for you");
    crate::board::stop_live_sessions(&scenario);
}

#[test]
fn a_session_that_needs_the_user_is_announced() {
    let scenario = Scenario::new().config("permissionMode: default").model([bash("touch a")]);
    let web = Web::start(&scenario, &[]);
    let Some(page) = Page::open(&web.link(0), Device::Desktop) else { return };
    // Chromium without a window shows no notification, so the page's request for one is recorded.
    let record = "void (window.Notification = class extends EventTarget {
        static permission = 'granted';
        constructor(title) { super(); document.body.append(title); }
    })";
    page.wait_for("No session yet").act(&["run", record]);
    let mut acp = scenario.acp(Version::V2);
    acp.permit(Permit::Later);
    let session = acp.new_session();
    acp.start_prompt(&session, "make a file");
    page.wait_for("make a file needs you");
}

#[test]
fn any_markdown_looks_the_same_streamed_as_whole_and_keeps_its_words() {
    let scenario = Scenario::new();
    let web = Web::start(&scenario, &[]);
    let Some(page) = Page::open(&web.link(0), Device::Desktop) else { return };
    let find_counterexample = r##"import("/markdown.js").then(({markdown}) => {
        const pieces = ["\n", "\n", "\n\n", " ", "  ", "- ", "1. ", "> ", "# ", "```\n", "`", "*", "**", "_", "|", "|-|\n",
            "[", "]", "(", ")", "\\", "---", "===", "<b>", "词", "词"];
        let seed = 1;
        const random = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
        for (let round = 0; round < 500; round += 1) {
            const parts = Array.from({length: 30}, () => pieces[random(pieces.length)]);
            const streamed = markdown("");
            parts.forEach((_, index) => markdown(parts.slice(0, index + 1).join(""), streamed));
            const text = parts.join("");
            const whole = markdown(text);
            const words = (it) => it.split("词").length;
            if (!streamed.isEqualNode(whole) || words(whole.outerHTML) < words(text)) return text;
        }
    })"##;
    assert_eq!(page.ask(&["run", find_counterexample]), json!(null));
}
