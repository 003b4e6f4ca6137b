// `console`: each call is one line of the step's logs.

(function (/** @type {Host} */ host) {
  const DEEPEST = 6;
  const MOST_ITEMS = 100;

  /**
   * JSON where the value is plain data, and something readable where it is not.
   * @param {unknown} value
   * @param {unknown[]} ancestors
   * @returns {string}
   */
  function show(value, ancestors) {
    if (typeof value === "string") return ancestors.length > 0 ? JSON.stringify(value) : value;
    if (typeof value === "function") return `[Function ${value.name || "anonymous"}]`;
    if (typeof value !== "object" || value === null) return String(value);
    if (value instanceof Error || value instanceof RegExp) return String(value);
    if (ancestors.includes(value)) return "[Circular]";
    if (ancestors.length === DEEPEST) return "…";

    const inner = (/** @type {unknown} */ item) => show(item, [...ancestors, value]);
    if ("toJSON" in value && typeof value.toJSON === "function") return inner(value.toJSON());
    if (Symbol.iterator in value) {
      const isCollection =
        value instanceof Map || value instanceof Set || ArrayBuffer.isView(value);
      // Reading any other iterable could use it up.
      if (Array.isArray(value) || isCollection) {
        const kind = isCollection ? `${value.constructor.name} ` : "";
        return `${kind}[${list(/** @type {Iterable<unknown>} */ (value), inner)}]`;
      }
    }
    return `{${list(Object.entries(value), ([key, item]) => `${inner(key)}:${inner(item)}`)}}`;
  }

  /**
   * @template T
   * @param {Iterable<T>} items
   * @param {(item: T) => string} showItem
   */
  function list(items, showItem) {
    const shown = [];
    for (const item of items) {
      if (shown.length === MOST_ITEMS) return `${shown},…`;
      shown.push(showItem(item));
    }
    return String(shown);
  }

  /** @param {unknown[]} values */
  function format(values) {
    const shown = values.map((value) => show(value, []));
    if (typeof values[0] !== "string" || values.length === 1) return shown.join(" ");
    const [, ...rest] = shown;
    const first = values[0].replace(/%[sdifoOj%]/g, (mark) =>
      mark === "%%" ? "%" : (rest.shift() ?? mark),
    );
    return [first, ...rest].join(" ");
  }

  /** @param {string} prefix */
  function writer(prefix) {
    return (/** @type {unknown[]} */ ...values) => {
      if (host.isLogOpen()) host.log(prefix + format(values));
    };
  }

  const [log, warn, error] = ["", "warn: ", "error: "].map(writer);
  const ignore = () => {};
  return {
    console: {
      log,
      info: log,
      debug: log,
      trace: log,
      dir: log,
      table: log,
      group: log,
      groupEnd: ignore,
      time: ignore,
      timeEnd: ignore,
      warn,
      error,
      /**
       * @param {unknown} condition
       * @param {unknown[]} values
       */
      assert(condition, ...values) {
        if (!condition) error("Assertion failed", ...values);
      },
    },
  };
});
