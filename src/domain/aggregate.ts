import { keyValueListInput, textInput } from './input.ts';

export interface MetadataEntry {
  readonly key: string;
  readonly value: string;
}

/** A set of providers. Membership is stored on each provider. */
export interface AggregateRecord {
  readonly id: string;
  readonly name: string | null;
  readonly zone: string | null;
  readonly metadata: readonly MetadataEntry[];
}

export const metadataInput = keyValueListInput(textInput(4096, 0));

export function getMetadataValue(aggregate: AggregateRecord, key: string): string | undefined {
  return aggregate.metadata.find((entry) => entry.key === key)?.value;
}
