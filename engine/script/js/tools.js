// What a `run_code` program can use.

/**
 * @param {{
 *   remote: (method: string, args: unknown[], place: Error) => Promise<unknown>,
 *   given: {inputs: object, callsAtOnce: number},
 * }} base
 */
function install({ remote, given: { inputs, callsAtOnce } }) {
  // Calls past the first few wait here, where their arguments count against the program's memory.
  /** @type {(() => void)[]} */
  const queue = [];
  /** @type {Set<Promise<unknown>>} */
  const unfinished = new Set();
  let sent = 0;

  /** @type {(name: string, args: unknown) => Promise<unknown>} */
  const call = (name, args = {}) => {
    // The program may change its object before a waiting call is sent.
    const [place, fixed] = [new Error(), JSON.parse(JSON.stringify(args))];
    const turn = sent < callsAtOnce ? Promise.resolve(sent++) : new Promise((go) => queue.push(() => go(0)));
    const result = turn.then(() => remote(name, [fixed], place));
    const done = () => {
      unfinished.delete(result);
      const next = queue.shift();
      if (next) next();
      else sent--;
    };
    unfinished.add(result);
    result.then(done, done);
    return result;
  };

  /** @type {ProxyHandler<object>} */
  const anyName = { get: (_, name) => (/** @type {unknown} */ args) => call(String(name), args) };
  Object.assign(globalThis, { inputs, tools: new Proxy({}, anyName) });

  // A forgotten `await` must not cut a change short.
  return async () => {
    while (unfinished.size > 0) await Promise.allSettled(unfinished);
  };
}
