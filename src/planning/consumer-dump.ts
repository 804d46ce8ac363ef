import { type Allocation, CONSUMER_DEFAULTS, type ConsumerRecord } from '../domain/consumer.ts';

/** Every consumer of the fleet, in a form that the main thread passes to a worker without parsing it. */
export interface ConsumerDump {
  /** Each is a `ConsumerPage` as JSON. */
  readonly pages: readonly string[];
  /** The consumers that changed while the pages were read, as of the snapshot: null if released. */
  readonly changes: ReadonlyMap<string, ConsumerRecord | null>;
}

type SharedFields = Pick<
  ConsumerRecord,
  'projectId' | 'userId' | 'type' | 'serverGroup' | 'queue' | 'movable' | 'runDeadline'
>;

const JSON_FIELDS = ['request', 'hints', 'move'] as const;

/**
 * Many consumers have equal values, so each value is sent once, with the consumers that have it. An ordinal is a
 * consumer's index in its page.
 */
interface ConsumerPage extends Record<(typeof JSON_FIELDS)[number], readonly [value: never, ordinals: number[]][]> {
  readonly consumers: readonly (SharedFields & {
    readonly ordinals: number[];
    readonly ids: string[];
    readonly anchorIdLists: string[][];
  })[];
  readonly allocations: readonly (Omit<Allocation, 'providerId'> & {
    readonly position: number;
    readonly consumerIds: string[];
    readonly providerIds: string[];
  })[];
}

/** The consumers by id. Fields that placement does not read, such as labels, have default values. */
export function parseConsumerDump({ pages, changes }: ConsumerDump): Map<string, ConsumerRecord> {
  const consumers = new Map<string, ConsumerRecord>();
  for (const text of pages) {
    const page: ConsumerPage = JSON.parse(text);
    const records: { -readonly [Field in keyof ConsumerRecord]: ConsumerRecord[Field] }[] = [];
    for (const { ordinals, ids, anchorIdLists, ...fields } of page.consumers) {
      const template = {
        ...CONSUMER_DEFAULTS,
        ...fields,
        generation: 1,
        createdAt: 0,
        updatedAt: 0,
        id: '',
        anchorIds: [],
        allocations: [],
      };
      for (const [index, id] of ids.entries()) {
        const record = { ...template, id, anchorIds: anchorIdLists[index] as string[], allocations: [] };
        records[ordinals[index] as number] = record;
        consumers.set(id, record);
      }
    }
    for (const field of JSON_FIELDS) {
      for (const [value, ordinals] of page[field]) {
        for (const ordinal of ordinals) (records[ordinal] as (typeof records)[number])[field] = value;
      }
    }
    for (const { position, group, resources, consumerIds, providerIds } of page.allocations) {
      for (const [index, id] of consumerIds.entries()) {
        const allocations = consumers.get(id)?.allocations as Allocation[];
        allocations[position] = { group, providerId: providerIds[index] as string, resources };
      }
    }
  }
  for (const [id, consumer] of changes) {
    if (consumer) consumers.set(id, consumer);
    else consumers.delete(id);
  }
  return consumers;
}
