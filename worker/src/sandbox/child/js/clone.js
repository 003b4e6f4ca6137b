// `structuredClone`.

(function () {
  const ERRORS = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];

  /**
   * @param {unknown} value
   * @param {Map<unknown, unknown>} copies What has been copied, so that cycles are kept.
   * @returns {any}
   */
  function clone(value, copies) {
    const uncloneable = [Function, Promise, WeakMap, WeakSet].some((kind) => value instanceof kind);
    if (uncloneable || typeof value === "symbol") {
      throw new DOMException(`${String(value)} could not be cloned`, "DataCloneError");
    }
    if (typeof value !== "object" || value === null) return value;
    if (copies.has(value)) return copies.get(value);

    const whole = copyWhole(value, copies);
    const copy = whole ?? emptyLike(value);
    copies.set(value, copy);
    if (value instanceof Map) {
      for (const [key, item] of value) copy.set(clone(key, copies), clone(item, copies));
    } else if (value instanceof Set) {
      for (const item of value) copy.add(clone(item, copies));
    } else if (!whole) {
      const plain = { writable: true, enumerable: true, configurable: true };
      for (const [key, item] of Object.entries(value)) {
        Object.defineProperty(copy, key, { value: clone(item, copies), ...plain });
      }
    }
    return copy;
  }

  /**
   * Copies a value whose contents are not its properties.
   * @param {object} value
   * @param {Map<unknown, unknown>} copies
   * @returns {any}
   */
  function copyWhole(value, copies) {
    if (value instanceof Date) return new Date(value.getTime());
    if (value instanceof RegExp) return new RegExp(value.source, value.flags);
    if (value instanceof ArrayBuffer) return value.slice(0);
    if (ArrayBuffer.isView(value)) {
      const length = "length" in value ? value.length : value.byteLength;
      const buffer = clone(value.buffer, copies);
      return Reflect.construct(value.constructor, [buffer, value.byteOffset, length]);
    }
    if (value instanceof Error) {
      return new (ERRORS.find((kind) => value instanceof kind) ?? Error)(value.message);
    }
    const isBoxed = [Boolean, Number, String, BigInt].some((kind) => value instanceof kind);
    return isBoxed ? Object(value.valueOf()) : undefined;
  }

  /** @param {object} value */
  function emptyLike(value) {
    if (value instanceof Map) return new Map();
    if (value instanceof Set) return new Set();
    return Array.isArray(value) ? new Array(value.length) : {};
  }

  return { structuredClone: (/** @type {unknown} */ value) => clone(value, new Map()) };
});
