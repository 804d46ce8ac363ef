import { LIMITS } from '../../domain/limits.ts';
import type { FileEntry, QueueInput } from '../files/description.ts';

/** The parents of the queues after a file is applied. */
export class QueueHierarchy {
  readonly #parents = new Map<string, string | null>();

  constructor(existing: readonly object[] = [], entries: readonly FileEntry<QueueInput>[] = []) {
    for (const { name, parent } of [...(existing as QueueInput[]), ...entries.map(({ input }) => input)]) {
      if (parent !== undefined || !this.#parents.has(name)) this.#parents.set(name, parent ?? null);
    }
  }

  /** Nearest first. A cycle is truncated at `LIMITS.queueDepth`. */
  listAncestors(name: string): string[] {
    const ancestors: string[] = [];
    let parent = this.#parents.get(name);
    while (parent && ancestors.push(parent) < LIMITS.queueDepth) parent = this.#parents.get(parent);
    return ancestors;
  }

  /** Validates the parents here, because a dry run on the server would not see the queues of earlier steps. */
  sortParentsFirst(entries: readonly FileEntry<QueueInput>[]): FileEntry<QueueInput>[] {
    const getDepth = ({ input }: FileEntry<QueueInput>): number => this.listAncestors(input.name).length + 1;
    for (const entry of entries) {
      const { parent } = entry.input;
      if (parent && !this.#parents.has(parent)) throw entry.createError(['parent'], `No queue is named "${parent}"`);
      if (getDepth(entry) <= LIMITS.queueDepth) continue;
      throw entry.createError(['parent'], `forms a cycle, or exceeds the limit of ${LIMITS.queueDepth} levels`);
    }
    return entries.toSorted((a, b) => getDepth(a) - getDepth(b));
  }
}
