import { randomUUID } from 'node:crypto';
import { setAggregate } from '../../commands/aggregates.ts';
import type { AggregateRecord } from '../../domain/aggregate.ts';
import type { FieldPath } from '../../domain/errors.ts';
import { isUuid } from '../../domain/input.ts';
import type { AggregateInput, FileEntry, FleetDescription, ImpliedAggregate } from './description.ts';
import { foldCase, SpellingIndex } from './spelling.ts';
import type { ErrorFactory } from './text.ts';
import { createUniquenessCheck, validateEntry } from './validation.ts';

/** Assigns ids to a file's aggregates, whether declared, implied by a CSV column, or only referenced by name. */
export class AggregateResolver {
  readonly #entriesById = new Map<string, FileEntry<AggregateInput>>();
  readonly #existingById: ReadonlyMap<string, AggregateRecord>;
  readonly #idsByName: Map<string | null, string>;
  readonly #names: SpellingIndex;
  readonly #zones: SpellingIndex;
  readonly #metadataKeys: SpellingIndex;
  readonly #valuesByMetadataKey = new Map<string, SpellingIndex>();

  constructor(existing: readonly AggregateRecord[], { aggregates = [], impliedAggregates = [] }: FleetDescription) {
    // Redeclared aggregates are excluded, so that a file can correct the spelling of a zone or a metadata value.
    const declaredKeys = new Set(aggregates.map(({ input }) => input.id?.toLowerCase() ?? input.name));
    const retained = existing.filter(({ id, name }) => !declaredKeys.has(id) && !declaredKeys.has(name));
    const metadata = retained.flatMap((record) => record.metadata);
    this.#existingById = new Map(existing.map((record) => [record.id, record]));
    this.#idsByName = new Map(existing.map(({ id, name }) => [name, id]));
    this.#names = new SpellingIndex('aggregate', this.#idsByName.keys());
    this.#zones = new SpellingIndex('zone', new Set(retained.map(({ zone }) => zone)));
    this.#metadataKeys = new SpellingIndex('metadata key', new Set(metadata.map(({ key }) => key)));
    for (const { key, value } of metadata) this.#getMetadataValues(key).add(value);

    const checkIsUnique = createUniquenessCheck();
    for (const entry of aggregates) {
      const name = entry.input.name && this.#names.add(entry.input.name);
      const id = entry.input.id?.toLowerCase() ?? this.#idsByName.get(name ?? '') ?? randomUUID();
      validateEntry(entry, setAggregate);
      checkIsUnique(entry, { name, id });
      this.#addEntry(entry, { ...entry.input, id, name });
    }
    for (const entry of impliedAggregates) this.#addImplied(entry);
  }

  get entries(): FileEntry<AggregateInput>[] {
    return [...this.#entriesById.values()];
  }

  /** `reference` is an id or a name, at `field` of `entry`. */
  resolveId(reference: string, entry: FileEntry<unknown>, field: FieldPath): string {
    if (isUuid(reference)) return reference.toLowerCase();
    const name = this.#names.resolve(reference, (message) => entry.createError(field, message));
    const existingId = this.#idsByName.get(name);
    if (existingId) return existingId;
    const input = { id: randomUUID(), name };
    this.#addEntry({ input, createError: (_, message) => entry.createError(field, message) }, input);
    return input.id;
  }

  #addImplied(entry: FileEntry<ImpliedAggregate>): void {
    const { name, zone, metadata } = entry.input;
    const id = this.resolveId(name, entry, []);
    const previous = this.#entriesById.get(id)?.input;
    const otherMetadata = (previous?.metadata ?? this.#existingById.get(id)?.metadata ?? []).filter(
      ({ key }) => key !== metadata?.[0]?.key,
    );
    this.#addEntry(entry, {
      ...previous,
      id,
      ...(metadata ? { metadata: [...otherMetadata, ...metadata] } : { zone }),
    });
  }

  #addEntry(source: FileEntry<unknown>, input: AggregateInput & { id: string }): void {
    const createError = (...field: FieldPath): ErrorFactory => source.createError.bind(source, field);
    const zone = input.zone && this.#zones.resolve(input.zone, createError('zone'));
    const metadata =
      input.metadata?.map((pair, index) => {
        const key = this.#metadataKeys.resolve(pair.key, createError('metadata', index));
        return { key, value: this.#getMetadataValues(key).resolve(pair.value, createError('metadata', index)) };
      }) ?? input.metadata;
    const entry = { ...source, input: { ...input, zone, metadata } };
    validateEntry(entry, setAggregate);
    this.#entriesById.set(input.id, entry);
    if (input.name) this.#idsByName.set(input.name, input.id);
  }

  #getMetadataValues(key: string): SpellingIndex {
    return this.#valuesByMetadataKey.getOrInsertComputed(key, () => new SpellingIndex(key, [], foldCase));
  }
}
