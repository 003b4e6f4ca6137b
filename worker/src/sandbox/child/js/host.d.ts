/** The functions that globals.rs gives to each library. */
interface Host {
  log(line: string): void;
  /** False once the log is full. */
  isLogOpen(): boolean;
  encode(text: string): Uint8Array;
  /** Undefined if the bytes are malformed and `fatal` is set. */
  decode(
    label: string,
    bytes: Uint8Array,
    fatal: boolean,
  ): [text: string, encoding: string] | undefined;
  /** An HMAC if there is a key. */
  digest(algorithm: string, data: Uint8Array, key?: Uint8Array): Uint8Array;
  randomBytes(count: number): Uint8Array;
  randomUuid(): string;
  parseUrl(url: string, base: string | undefined): UrlParts | undefined;
  changeUrl(href: string, part: string, value: string): UrlParts;
  parseQuery(query: string): [string, string][];
  encodeQueryPart(part: string): string;
}

type UrlParts = Record<string, string>;

interface CallSite {
  getFunctionName(): string | null;
  getFileName(): string | null;
  getLineNumber(): number;
  getColumnNumber(): number;
}

// What QuickJS has and TypeScript's libraries do not yet describe.
interface JSON {
  rawJSON(text: string): object;
}

interface Uint8Array {
  toHex(): string;
  toBase64(options?: { alphabet?: string; omitPadding?: boolean }): string;
}

interface Uint8ArrayConstructor {
  fromHex(text: string): Uint8Array;
  fromBase64(text: string, options?: { alphabet?: string }): Uint8Array;
}

declare class DOMException extends Error {
  constructor(message: string, name: string);
}
