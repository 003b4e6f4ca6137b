// Prepares a realm for being frozen, and returns the function that freezes.
// `onRefusal` is told when code tries to change something frozen.

(function (/** @type {() => void} */ onRefusal) {
  const { defineProperty, getOwnPropertyDescriptor, getPrototypeOf } = Object;
  const REFUSAL = /extensible|read-only|configurable|could not delete|cannot define|no setter/;

  // QuickJS calls this for every error, so a refusal is noticed even if the code catches it.
  Reflect.set(Error, "prepareStackTrace", describeStack);

  // Their setters write to the engine, which freezing would not prevent.
  defineProperty(Error, "prepareStackTrace", { value: undefined });
  defineProperty(Error, "stackTraceLimit", { value: Reflect.get(Error, "stackTraceLimit") });

  // A frozen prototype's property cannot be assigned on objects that inherit it, as code often
  // does with these.
  for (const { prototype } of [Error, TypeError, RangeError, SyntaxError]) {
    allowOverride(prototype, "name");
    allowOverride(prototype, "message");
  }
  allowOverride(Object.prototype, "toString");

  /**
   * @param {unknown} error
   * @param {CallSite[]} sites
   */
  function describeStack(error, sites) {
    if (error instanceof TypeError && REFUSAL.test(error.message)) onRefusal();
    let stack = "";
    for (const site of sites) {
      const file = site.getFileName();
      const place = file ? `${file}:${site.getLineNumber()}:${site.getColumnNumber()}` : "native";
      stack += `    at ${site.getFunctionName() || "<anonymous>"} (${place})\n`;
    }
    return stack;
  }

  /**
   * @param {object} prototype
   * @param {string} name
   */
  function allowOverride(prototype, name) {
    const inherited = Reflect.get(prototype, name);
    defineProperty(prototype, name, {
      // The value is also a property of the getter, so that `freeze` finds it.
      get: Object.assign(() => inherited, { inherited }),
      set(value) {
        defineProperty(this, name, { value, writable: true, enumerable: true, configurable: true });
      },
    });
  }

  /**
   * Freezes `root` and everything reachable from it.
   * @param {unknown} root
   */
  function freeze(root) {
    const pending = [root];
    while (pending.length > 0) {
      const object = /** @type {object} */ (pending.pop());
      if (Object(object) !== object || Object.isFrozen(object)) continue;
      Object.freeze(object);
      pending.push(getPrototypeOf(object));
      for (const key of Reflect.ownKeys(object)) {
        const property = getOwnPropertyDescriptor(object, key);
        pending.push(property?.value, property?.get, property?.set);
      }
    }
  }

  return freeze;
});
