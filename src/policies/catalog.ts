import { z } from 'zod';
import { DomainError, withFieldPath } from '../domain/errors.ts';
import { parseInput } from '../domain/input.ts';
import type { FilterChoice } from '../domain/policy.ts';
import type { Rule } from './rules.ts';

const NO_OPTIONS = z.strictObject({});

export function getOptionsSchema(rule: Rule): z.ZodType {
  return rule.options ?? NO_OPTIONS;
}

/** The rules of one kind that this server has, by name. */
export class RuleCatalog<Entry extends Rule> {
  readonly #entries = new Map<string, Entry>();
  readonly #resolved = new WeakMap<FilterChoice, { rule: Entry; options: unknown }>();
  readonly #kind: string;

  constructor(kind: string, entries: readonly Entry[]) {
    this.#kind = kind;
    for (const entry of entries) {
      if (this.#entries.has(entry.name)) throw new Error(`More than one ${kind} is named "${entry.name}"`);
      this.#entries.set(entry.name, entry);
    }
  }

  get all(): Entry[] {
    return [...this.#entries.values()];
  }

  get(name: string): Entry {
    const entry = this.#entries.get(name);
    if (entry) return entry;
    const knownNames = [...this.#entries.keys()].join(', ');
    throw new DomainError('INVALID', `Unknown ${this.#kind} "${name}". This server has: ${knownNames}`);
  }

  /** The rule that a policy names, with its options validated and their defaults filled in. */
  resolve(choice: FilterChoice): { rule: Entry; options: unknown } {
    return this.#resolved.getOrInsertComputed(choice, () => {
      const rule = withFieldPath(['name'], () => this.get(choice.name));
      try {
        return { rule, options: parseInput(getOptionsSchema(rule), choice.options ?? {}) };
      } catch (error) {
        if (!(error instanceof DomainError)) throw error;
        const message = `Bad option for ${this.#kind} "${rule.name}": ${error.message}`;
        throw new DomainError('INVALID', message, { field: ['options', ...error.field] });
      }
    });
  }
}
