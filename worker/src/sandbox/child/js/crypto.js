// `crypto`: random values, and hashes and HMACs in both Node's shape and the Web's.

(function (/** @type {Host} */ host) {
  /** @typedef {string | ArrayBuffer | ArrayBufferView} Data */
  /** @typedef {string | { name: string }} Algorithm */

  /**
   * @param {Data} data
   * @param {string} [encoding] How text is written.
   * @returns {Uint8Array}
   */
  function toBytes(data, encoding = "utf8") {
    if (data instanceof ArrayBuffer) return new Uint8Array(data);
    if (ArrayBuffer.isView(data))
      return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    if (typeof data !== "string") throw new TypeError(`Expected text or bytes, not ${typeof data}`);
    if (encoding === "hex") return Uint8Array.fromHex(data);
    if (encoding === "base64" || encoding === "base64url") {
      return Uint8Array.fromBase64(data, { alphabet: encoding });
    }
    if (encoding === "utf8" || encoding === "utf-8") return host.encode(data);
    throw new RangeError("The encoding must be utf8, hex, base64 or base64url");
  }

  /** Stands in for Node's Buffer, whose `toString` takes an encoding. */
  class Bytes extends Uint8Array {
    toString(encoding = "hex") {
      if (encoding === "hex") return this.toHex();
      if (encoding === "base64") return this.toBase64();
      if (encoding === "base64url") return this.toBase64({ alphabet: encoding, omitPadding: true });
      throw new RangeError("The encoding must be hex, base64 or base64url");
    }
  }

  class Hash {
    #algorithm;
    #key;
    /** @type {Uint8Array[]} */
    #chunks = [];

    /**
     * @param {string} algorithm
     * @param {Uint8Array[]} key One for an HMAC, else none.
     */
    constructor(algorithm, ...key) {
      this.#algorithm = String(algorithm);
      this.#key = key;
    }

    /**
     * @param {Data} data
     * @param {string} [encoding]
     */
    update(data, encoding) {
      this.#chunks.push(toBytes(data, encoding).slice());
      return this;
    }

    /** @param {string} [encoding] */
    digest(encoding) {
      const data = new Uint8Array(this.#chunks.reduce((sum, chunk) => sum + chunk.length, 0));
      let offset = 0;
      for (const chunk of this.#chunks) {
        data.set(chunk, offset);
        offset += chunk.length;
      }
      const digest = new Bytes(host.digest(this.#algorithm, data, ...this.#key));
      return encoding === undefined ? digest : digest.toString(encoding);
    }
  }

  class CryptoKey {
    type = "secret";
    #bytes;

    /**
     * @param {Uint8Array} bytes
     * @param {string} hash
     */
    constructor(bytes, hash) {
      this.#bytes = bytes;
      this.algorithm = { name: "HMAC", hash: { name: hash } };
    }

    /**
     * @param {CryptoKey} key
     * @param {Data} data
     */
    static sign(key, data) {
      return host.digest(key.algorithm.hash.name, toBytes(data), key.#bytes);
    }
  }

  /** @param {Algorithm} algorithm */
  function nameOf(algorithm) {
    return typeof algorithm === "string" ? algorithm : algorithm.name;
  }

  /** @param {Algorithm} algorithm */
  function requireHmac(algorithm) {
    if (nameOf(algorithm).toUpperCase() !== "HMAC") {
      throw new DOMException("Only HMAC keys are supported", "NotSupportedError");
    }
  }

  /**
   * @param {Data} first
   * @param {Data} second
   */
  function timingSafeEqual(first, second) {
    const [a, b] = [toBytes(first), toBytes(second)];
    return a.length === b.length && a.reduce((bits, byte, i) => bits | (byte ^ b[i]), 0) === 0;
  }

  const subtle = {
    /**
     * @param {Algorithm} algorithm
     * @param {Data} data
     */
    async digest(algorithm, data) {
      return host.digest(nameOf(algorithm), toBytes(data)).buffer;
    },

    /**
     * @param {string} format
     * @param {Data} key
     * @param {{ name: string, hash: Algorithm }} algorithm
     */
    async importKey(format, key, algorithm) {
      requireHmac(algorithm);
      if (format !== "raw") throw new DOMException("The format must be raw", "NotSupportedError");
      return new CryptoKey(toBytes(key).slice(), nameOf(algorithm.hash));
    },

    /**
     * @param {Algorithm} algorithm
     * @param {CryptoKey} key
     * @param {Data} data
     */
    async sign(algorithm, key, data) {
      requireHmac(algorithm);
      return CryptoKey.sign(key, data).buffer;
    },

    /**
     * @param {Algorithm} algorithm
     * @param {CryptoKey} key
     * @param {Data} signature
     * @param {Data} data
     */
    async verify(algorithm, key, signature, data) {
      requireHmac(algorithm);
      return timingSafeEqual(CryptoKey.sign(key, data), signature);
    },
  };

  const crypto = {
    subtle,
    timingSafeEqual,
    randomUUID: () => host.randomUuid(),
    randomBytes: (/** @type {number} */ count) => new Bytes(host.randomBytes(count)),
    createHash: (/** @type {string} */ algorithm) => new Hash(algorithm),

    /**
     * @param {string} algorithm
     * @param {Data} key
     */
    createHmac: (algorithm, key) => new Hash(algorithm, toBytes(key).slice()),

    /** @param {ArrayBufferView} array */
    getRandomValues(array) {
      toBytes(array).set(host.randomBytes(array.byteLength));
      return array;
    },
  };

  // Code can reach these classes through their instances, so they must be frozen with the rest.
  return { crypto, classes: [Bytes, Hash, CryptoKey] };
});
