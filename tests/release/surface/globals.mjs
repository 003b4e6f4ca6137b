// A code step that lists every global, and the members of each, as paths.

const ON_EVERY_FUNCTION = ["length", "name", "arguments", "caller"];
const DEPTH = 3;

function namesIn(holder) {
  const names = Object.getOwnPropertyNames(holder).filter((name) => name !== "constructor");
  return typeof holder === "function" ? names.filter((name) => !ON_EVERY_FUNCTION.includes(name)) : names;
}

function pathsIn(holder, path) {
  return namesIn(holder).flatMap((name) => {
    const own = [...path, name];
    // A prototype's getters need an instance, so only its names are read.
    const value = own.length < DEPTH && name !== "globalThis" ? holder[name] : undefined;
    const inner = Object(value) === value ? pathsIn(value, own) : [];
    // An empty prototype shows only how a function happens to be written.
    return name === "prototype" && inner.length === 0 ? [] : [own, ...inner];
  });
}

export const code = () => pathsIn(globalThis, []);
