// What a `run_script` script can use. This runs in the embedded interpreter, not in the page.

/**
 * @param {{remote: (method: string, args: unknown[]) => Promise<unknown>, show: (value: unknown) => string}} base
 */
function install({ remote, show }) {
  /** @type {(name: string) => (...args: unknown[]) => Promise<unknown>} */
  const method =
    (name) =>
    (...args) =>
      remote(
        name,
        args.map((arg) => (typeof arg === "function" ? `(${arg})` : arg)),
      );

  /** @type {(prefix: string, names: string) => object} */
  const methods = (prefix, names) => Object.fromEntries(names.split(" ").map((name) => [name, method(prefix + name)]));

  /** @type {(holds: unknown, message?: string) => void} */
  const ok = (holds, message = "assertion failed") => {
    if (!holds) throw Object.assign(new Error(message), { name: "AssertionError" });
  };

  /** @type {(a: unknown, b: unknown) => boolean} */
  const alike = (a, b) => {
    if (typeof a !== "object" || typeof b !== "object" || !a || !b) return Object.is(a, b);
    const sameShape = Array.isArray(a) === Array.isArray(b) && Object.keys(a).length === Object.keys(b).length;
    return sameShape && Object.entries(a).every(([key, value]) => key in b && alike(value, Reflect.get(b, key)));
  };

  /** @type {(test: typeof alike, relation: string) => (a: unknown, b: unknown, message?: string) => void} */
  const comparing = (test, relation) => (a, b, message) =>
    ok(test(a, b), message ?? `expected ${show(a)} ${relation} ${show(b)}`);
  const equal = comparing(Object.is, "to equal");
  const notEqual = comparing((a, b) => !Object.is(a, b), "to differ from");
  const deepEqual = comparing(alike, "to equal");
  const strict = { strictEqual: equal, notStrictEqual: notEqual, deepStrictEqual: deepEqual };

  Object.assign(globalThis, {
    page: {
      ...methods("", "waitForTimeout waitForFunction evaluate screenshot consoleMessages"),
      keyboard: methods("keyboard.", "down up press type insertText"),
      mouse: methods("mouse.", "move down up click dblclick wheel"),
    },
    assert: Object.assign(ok, { ok, equal, notEqual, deepEqual, ...strict }),
  });
}
