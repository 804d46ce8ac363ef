import type { ErrorFactory } from './text.ts';
/** Normalises a column title: "Memory (MB)" and "memory-mb" both become MEMORY_MB. */
export function normalizeTitle(title: string): string {
  return (title.toUpperCase().match(/[\p{L}\p{N}]+/gu) ?? []).join('_');
}

/** Discards letter case, punctuation and spacing. */
function foldPunctuation(name: string): string {
  return normalizeTitle(name.normalize('NFKC')) || name;
}

/** Discards letter case and surrounding whitespace, for values in which punctuation is significant. */
export function foldCase(name: string): string {
  return name.normalize('NFKC').trim().toLowerCase();
}

/**
 * The known names of one kind, for detecting typing errors. Accepted as a new name, "East" would silently exclude its
 * hosts from the zone and the policies of "east".
 */
export class SpellingIndex {
  readonly #noun: string;
  readonly #fold: (name: string) => string;
  readonly #names = new Set<string>();
  readonly #byFoldedName = new Map<string, string>();

  constructor(noun: string, names: Iterable<string | null>, fold = foldPunctuation) {
    this.#noun = noun;
    this.#fold = fold;
    for (const name of names) if (name !== null) this.add(name);
  }

  /** Adds `name` without a check, and returns its known spelling if only the Unicode normalisation form differs. */
  add(name: string): string {
    if (this.#names.has(name)) return name;
    const similarName = this.#byFoldedName.getOrInsert(this.#fold(name), name);
    const spelling = similarName.normalize() === name ? similarName : name;
    this.#names.add(spelling);
    return spelling;
  }

  /** Like `add`, but throws if `name` is new and resembles a known name, other than one of its `siblings`. */
  resolve(name: string, createError: ErrorFactory, siblings: readonly { key: string }[] = []): string {
    const similarName = this.#names.has(name) ? undefined : this.#byFoldedName.get(this.#fold(name));
    if (similarName === undefined || similarName.normalize() === name) return this.add(name);
    if (siblings.some(({ key }) => key === similarName)) return this.add(name);
    throw createError(`"${name}" looks like the ${this.#noun} "${similarName}". Use the same spelling`);
  }
}
