import { TimeSlicer } from './time-slicer.ts';

/** Text is encoded once it has this many characters, so that its pieces are collected while they are young. */
const CHUNK_LENGTH = 32_768;
/** Reading the clock for each item would cost a tenth of the time. */
const MAX_ITEMS_PER_STEP = 32;
const MAX_UTF8_BYTES_PER_CHARACTER = 3;

/** Builds a large JSON reply from pieces of text, and yields to the event loop between time slices. */
export class JsonWriter {
  #text = '';
  #buffer: Buffer<ArrayBuffer>;
  #byteCount = 0;
  readonly #slicer: TimeSlicer;

  constructor({ expectedLength = 0, slicer = new TimeSlicer() } = {}) {
    this.#slicer = slicer;
    this.#buffer = Buffer.allocUnsafe(expectedLength + MAX_UTF8_BYTES_PER_CHARACTER * CHUNK_LENGTH);
  }

  /** Appends text that is JSON already. */
  write(json: string): this {
    this.#text += json;
    return this;
  }

  /** Appends the JSON text of each item, separated by commas. */
  async writeItems<Item>(items: readonly Item[], format: (item: Item) => string): Promise<void> {
    for (let index = 0; index < items.length;) {
      const nextSlice = this.#slicer.yieldIfDue();
      if (nextSlice) await nextSlice;
      let text = this.#text;
      const end = Math.min(items.length, index + MAX_ITEMS_PER_STEP);
      for (; index < end && text.length < CHUNK_LENGTH; index++) {
        text += index === 0 ? format(items[index] as Item) : `,${format(items[index] as Item)}`;
      }
      this.#text = text;
      if (text.length >= CHUNK_LENGTH) this.#encodeText();
    }
  }

  /** Appends a value that contains long lists. */
  async writeLargeValue(value: unknown): Promise<void> {
    if (Array.isArray(value)) {
      await this.write('[').writeItems(value, (item) => JSON.stringify(item));
      this.write(']');
    } else if (typeof value === 'object' && value !== null) {
      this.write('{');
      for (const [index, [key, member]] of Object.entries(value).entries()) {
        await this.write(`${index > 0 ? ',' : ''}${JSON.stringify(key)}:`).writeLargeValue(member);
      }
      this.write('}');
    } else this.write(JSON.stringify(value));
  }

  toBytes(): Buffer<ArrayBuffer> {
    this.#encodeText();
    return this.#buffer.subarray(0, this.#byteCount);
  }

  #encodeText(): void {
    const maxByteCount = this.#byteCount + MAX_UTF8_BYTES_PER_CHARACTER * this.#text.length;
    if (maxByteCount > this.#buffer.length) {
      const larger = Buffer.allocUnsafe(2 * maxByteCount);
      this.#buffer.copy(larger, 0, 0, this.#byteCount);
      this.#buffer = larger;
    }
    this.#byteCount += this.#buffer.write(this.#text, this.#byteCount);
    this.#text = '';
  }
}
