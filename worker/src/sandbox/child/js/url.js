// `URL` and `URLSearchParams`.

(function (/** @type {Host} */ host) {
  /** @type {(params: URLSearchParams, search: string, onChange: (query: string) => void) => void} */
  let attach;

  class URLSearchParams {
    /** @type {[string, string][]} */
    #pairs = [];
    /** @type {((query: string) => void) | undefined} */
    #onChange;

    static {
      attach = (params, search, onChange) => {
        params.#pairs = host.parseQuery(search.slice(1));
        params.#onChange = onChange;
      };
    }

    /** @param {string | Iterable<unknown[]> | Record<string, unknown> | null} init */
    constructor(init = "") {
      if (typeof init !== "object" || init === null) {
        this.#pairs = host.parseQuery(String(init ?? "").replace(/^\?/, ""));
        return;
      }
      for (const pair of Symbol.iterator in init ? init : Object.entries(init)) {
        if (pair.length !== 2) throw new TypeError("Each pair must have a name and a value");
        this.append(pair[0], pair[1]);
      }
    }

    get size() {
      return this.#pairs.length;
    }

    /**
     * @param {unknown} name
     * @param {unknown} value
     */
    append(name, value) {
      this.#pairs.push([String(name), String(value)]);
      this.#changed();
    }

    /**
     * @param {unknown} name
     * @param {unknown} value
     */
    set(name, value) {
      const first = this.#pairs.find(matching(name));
      if (!first) return this.append(name, value);
      first[1] = String(value);
      this.#pairs = this.#pairs.filter((pair) => pair === first || pair[0] !== first[0]);
      this.#changed();
    }

    /**
     * @param {unknown} name
     * @param {unknown} [value]
     */
    delete(name, value) {
      const matches = matching(name, value);
      this.#pairs = this.#pairs.filter((pair) => !matches(pair));
      this.#changed();
    }

    /** @param {unknown} name */
    get(name) {
      return this.#pairs.find(matching(name))?.[1] ?? null;
    }

    /** @param {unknown} name */
    getAll(name) {
      return this.#pairs.filter(matching(name)).map(([, value]) => value);
    }

    /**
     * @param {unknown} name
     * @param {unknown} [value]
     */
    has(name, value) {
      return this.#pairs.some(matching(name, value));
    }

    sort() {
      this.#pairs.sort(([a], [b]) => Number(a > b) - Number(a < b));
      this.#changed();
    }

    /**
     * @param {(value: string, name: string, params: URLSearchParams) => void} visit
     * @param {unknown} [self]
     */
    forEach(visit, self) {
      for (const [name, value] of this) visit.call(self, value, name, this);
    }

    keys() {
      return this.#pairs.map(([name]) => name).values();
    }

    values() {
      return this.#pairs.map(([, value]) => value).values();
    }

    entries() {
      return this.#pairs.map((pair) => [...pair]).values();
    }

    [Symbol.iterator]() {
      return this.entries();
    }

    toString() {
      return this.#pairs
        .map((pair) => pair.map((part) => host.encodeQueryPart(part)).join("="))
        .join("&");
    }

    #changed() {
      this.#onChange?.(this.toString());
    }
  }

  /**
   * @param {unknown} name
   * @param {unknown} [value]
   * @returns {(pair: [string, string]) => boolean}
   */
  function matching(name, value) {
    return (pair) => pair[0] === String(name) && (value === undefined || pair[1] === String(value));
  }

  /**
   * @param {unknown} url
   * @param {unknown} [base]
   */
  function parse(url, base) {
    return host.parseUrl(String(url), base === undefined ? undefined : String(base));
  }

  /**
   * @param {unknown} url
   * @param {unknown} [base]
   */
  function parseOrThrow(url, base) {
    const parts = parse(url, base);
    if (!parts) throw new TypeError(`Invalid URL: ${url}`);
    return parts;
  }

  class URL {
    #parts;
    #params = new URLSearchParams();

    static {
      for (const part of Object.keys(parseOrThrow("about:blank"))) {
        Object.defineProperty(this.prototype, part, {
          enumerable: true,
          configurable: true,
          /** @this {URL} */
          get() {
            return this.#parts[part];
          },
          /** @this {URL} */
          set(value) {
            this.#parts =
              part === "href"
                ? parseOrThrow(value)
                : host.changeUrl(this.#parts.href, part, String(value));
            this.#attachParams();
          },
        });
      }
    }

    /**
     * @param {unknown} url
     * @param {unknown} [base]
     */
    constructor(url, base) {
      this.#parts = parseOrThrow(url, base);
      this.#attachParams();
    }

    /**
     * @param {unknown} url
     * @param {unknown} [base]
     */
    static canParse(url, base) {
      return parse(url, base) !== undefined;
    }

    /**
     * @param {unknown} url
     * @param {unknown} [base]
     */
    static parse(url, base) {
      return URL.canParse(url, base) ? new URL(url, base) : null;
    }

    get searchParams() {
      return this.#params;
    }

    toString() {
      return this.#parts.href;
    }

    toJSON() {
      return this.#parts.href;
    }

    #attachParams() {
      attach(this.#params, this.#parts.search, (query) => {
        this.#parts = host.changeUrl(this.#parts.href, "search", query);
      });
    }
  }

  return { URL, URLSearchParams };
});
