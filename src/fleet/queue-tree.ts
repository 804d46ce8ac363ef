import type { Change } from '../domain/change.ts';
import type { QueueRecord } from '../domain/queue.ts';
import { MultiMap } from '../lib/maps.ts';

/** The hierarchy that the queues' `parent` fields form. */
export class QueueTree {
  readonly #childNames = new MultiMap<string, string>();
  readonly #queues: ReadonlyMap<string, QueueRecord>;

  constructor(queues: ReadonlyMap<string, QueueRecord>) {
    this.#queues = queues;
  }

  applyChange({ before, after }: Change<'queue'>): void {
    if (before?.parent) this.#childNames.delete(before.parent, before.name);
    if (after?.parent) this.#childNames.add(after.parent, after.name);
  }

  /** The queue's ancestors, root first, followed by the queue. Empty if it does not exist. */
  getPath(name: string | null): QueueRecord[] {
    const queue = name === null ? undefined : this.#queues.get(name);
    return queue ? [...this.getPath(queue.parent), queue] : [];
  }

  getChildNames(name: string): ReadonlySet<string> {
    return this.#childNames.get(name);
  }

  /** `name`, followed by the names of all its descendants. */
  getSubtreeNames(name: string): string[] {
    const names = [name];
    for (const parent of names) for (const child of this.#childNames.get(parent)) names.push(child);
    return names;
  }
}
