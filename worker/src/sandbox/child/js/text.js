// `TextEncoder` and `TextDecoder`.

(function (/** @type {Host} */ host) {
  class TextEncoder {
    get encoding() {
      return "utf-8";
    }

    encode(text = "") {
      return host.encode(String(text));
    }
  }

  class TextDecoder {
    /**
     * @param {string} label
     * @param {{ fatal?: boolean, ignoreBOM?: boolean }} options
     */
    constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
      this.encoding = host.decode(String(label), new Uint8Array(), false)?.[1] ?? label;
      this.fatal = Boolean(fatal);
      this.ignoreBOM = Boolean(ignoreBOM);
    }

    /**
     * @param {ArrayBuffer | ArrayBufferView} input
     * @param {{ stream?: boolean }} options
     */
    decode(input = new Uint8Array(), { stream = false } = {}) {
      if (stream) throw new TypeError("TextDecoder cannot stream: join the chunks first");
      if (typeof input !== "object") throw new TypeError("TextDecoder decodes bytes, not text");
      const bytes = ArrayBuffer.isView(input)
        ? new Uint8Array(input.buffer, input.byteOffset, input.byteLength)
        : new Uint8Array(input);
      const text = host.decode(this.encoding, bytes, this.fatal)?.[0];
      if (text === undefined) throw new TypeError(`The data is not valid ${this.encoding}`);
      return !this.ignoreBOM && text.startsWith("\uFEFF") ? text.slice(1) : text;
    }
  }

  return { TextEncoder, TextDecoder };
});
