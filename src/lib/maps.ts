const EMPTY: ReadonlySet<never> = new Set();

/** A set of values for each key. A key without values is not kept. */
export class MultiMap<Key, Value> {
  readonly #sets = new Map<Key, Set<Value>>();

  get size(): number {
    return this.#sets.size;
  }

  get(key: Key): ReadonlySet<Value> {
    return this.#sets.get(key) ?? EMPTY;
  }

  add(key: Key, value: Value): void {
    this.#sets.getOrInsertComputed(key, () => new Set()).add(value);
  }

  delete(key: Key, value: Value): void {
    const values = this.#sets.get(key);
    if (values?.delete(value) && values.size === 0) this.#sets.delete(key);
  }
}

/** Adds to a count. A count of zero is not kept. */
export function addToCount<Key>(counts: Map<Key, number>, key: Key, amount: number): void {
  const count = (counts.get(key) ?? 0) + amount;
  if (count === 0) counts.delete(key);
  else counts.set(key, count);
}
