import type { ConsumerRecord } from '../domain/consumer.ts';
import { DomainError, type FieldPath } from '../domain/errors.ts';
import { LIMITS } from '../domain/limits.ts';
import { addToCount } from '../lib/maps.ts';
import { sum } from '../lib/numbers.ts';

/** Approximately: a request, hints and labels of the maximum size. */
const MAX_BYTES_PER_CONSUMER = 3 * LIMITS.storedRequestBytes;

type StoredFields = Pick<ConsumerRecord, 'projectId' | 'request' | 'hints' | 'labels'>;

export interface StoredBytesChange {
  readonly before?: StoredFields | undefined;
  readonly after: StoredFields | undefined;
  readonly field: FieldPath;
}

/** A write reads the size of a record four times: to check the limit, to apply it, to roll it back, and to apply it again. */
const byteCounts = new WeakMap<StoredFields, number>();

function countBytes({ request, hints, labels }: StoredFields): number {
  return sum([request, hints, labels].map((value) => (value ? Buffer.byteLength(JSON.stringify(value)) : 0)));
}

/** An ordinary consumer counts as 0, so that the limit does not restrict how many of them a project has. */
function countExcessBytes(fields: StoredFields): number {
  if (!fields.request && !fields.hints && !fields.labels?.length) return 0;
  return Math.max(0, byteCounts.getOrInsertComputed(fields, countBytes) - LIMITS.uncountedBytesPerConsumer);
}

/** The size of the requests, hints and labels that each project's consumers store. */
export class StoredBytesIndex {
  readonly byProject = new Map<string, number>();

  /** `sign` is -1 to remove the consumer. */
  addConsumer(consumer: ConsumerRecord, sign: number): void {
    const byteCount = countExcessBytes(consumer);
    if (byteCount > 0) addToCount(this.byProject, consumer.projectId, sign * byteCount);
  }

  /** The most counted bytes of `consumerCount` consumers of `projectId`, or of any projects if it is null. */
  estimateBytes(projectId: string | null, consumerCount: number): number {
    const total = projectId === null ? sum([...this.byProject.values()]) : (this.byProject.get(projectId) ?? 0);
    return Math.min(total, consumerCount * MAX_BYTES_PER_CONSUMER);
  }

  /** Throws if `changes`, which are not applied yet, increase a project's size beyond its limit. */
  checkLimit(changes: readonly StoredBytesChange[]): void {
    const increases = new Map<string, number>();
    for (const { before } of changes) if (before) addToCount(increases, before.projectId, -countExcessBytes(before));
    for (const { after, field } of changes) {
      if (!after) continue;
      const { projectId } = after;
      addToCount(increases, projectId, countExcessBytes(after));
      const increase = increases.get(projectId) ?? 0;
      if (increase <= 0 || increase + (this.byProject.get(projectId) ?? 0) <= LIMITS.storedBytesPerProject) continue;
      const message = `The requests, hints and labels of the consumers of project "${projectId}" would exceed the limit of ${LIMITS.storedBytesPerProject} bytes`;
      throw new DomainError('LIMIT_EXCEEDED', message, { field });
    }
  }
}
