// Declares the added globals. Each library loads when code first reads one of its names.

(function (
  /** @type {(library: string) => Record<string, unknown>} */ load,
  /** @type {((library: object) => void) | undefined} */ finish,
) {
  const libraries = {
    clone: ["structuredClone"],
    console: ["console"],
    crypto: ["crypto"],
    text: ["TextEncoder", "TextDecoder"],
    url: ["URL", "URLSearchParams"],
  };
  const { defineProperty } = Object;
  const hidden = { writable: true, configurable: true };

  for (const [library, names] of Object.entries(libraries)) {
    /** @type {Record<string, unknown> | undefined} */
    let loaded;
    for (const name of names) {
      defineProperty(globalThis, name, {
        configurable: true,
        get() {
          if (!loaded) {
            // Cache it only when it is complete, since a call can be stopped anywhere.
            const exports = load(library);
            finish?.(exports);
            loaded = exports;
          }
          return loaded[name];
        },
        set(value) {
          defineProperty(globalThis, name, { value, ...hidden });
        },
      });
    }
  }

  // Long ids arrive as BigInt, and JSON.stringify(inputs) should not fail because of one.
  defineProperty(BigInt.prototype, "toJSON", {
    value() {
      return JSON.rawJSON(String(this));
    },
    ...hidden,
  });

  // QuickJS would ignore a locale or a time zone, and give a wrong answer.
  refuseArguments(Number.prototype, "toLocaleString", 0);
  for (const part of ["", "Date", "Time"]) refuseArguments(Date.prototype, `toLocale${part}String`, 0);
  refuseArguments(String.prototype, "localeCompare", 2);

  /**
   * @param {object} prototype
   * @param {string} name
   * @param {number} allowed
   */
  function refuseArguments(prototype, name, allowed) {
    const plain = Reflect.get(prototype, name);
    defineProperty(prototype, name, {
      value(/** @type {unknown[]} */ ...given) {
        if (given.slice(allowed).some((each) => each !== undefined)) {
          throw new RangeError(`${name} takes no locale options`);
        }
        return plain.apply(this, given);
      },
      ...hidden,
    });
  }

  // Both exist for threads, and Atomics.wait would sleep where no CPU timer sees it.
  Reflect.deleteProperty(globalThis, "Atomics");
  Reflect.deleteProperty(globalThis, "SharedArrayBuffer");
});
