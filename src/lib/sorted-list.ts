/** Binary search for the length of the prefix that satisfies `predicate`, which must be false for all later items. */
export function countWhile<Item>(items: readonly Item[], predicate: (item: Item) => boolean): number {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (predicate(items[middle] as Item)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A sorted array. No two of its values may compare as equal. */
export class SortedList<Value> {
  readonly #values: Value[];
  readonly #compare: (a: Value, b: Value) => number;

  constructor(compare: (a: Value, b: Value) => number, values: Iterable<Value> = []) {
    this.#compare = compare;
    this.#values = [...values].sort(compare);
  }

  get values(): readonly Value[] {
    return this.#values;
  }

  get first(): Value | undefined {
    return this.#values[0];
  }

  add(value: Value): void {
    this.#values.splice(this.countUpTo(value), 0, value);
  }

  delete(value: Value): void {
    const index = this.countUpTo(value) - 1;
    if (this.#values[index] === value) this.#values.splice(index, 1);
  }

  shift(): Value | undefined {
    return this.#values.shift();
  }

  /** How many values do not come after `value`. */
  countUpTo(value: Value): number {
    return countWhile(this.#values, (other) => this.#compare(other, value) <= 0);
  }
}
