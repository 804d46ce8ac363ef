import type { Client, ClientOptions } from '../client/client.ts';
import { CONTENTS_SELECTION, fetchAggregates, fetchProviders, type RemoteProvider } from '../client/remote-fleet.ts';
import { printFleetFile } from '../files/write-fleet.ts';
import { fetchRecords, RECORD_TYPES } from './record-types.ts';
import {
  type AggregateNamer,
  createAggregateNamer,
  type FileRecord,
  serializeAggregate,
  serializeRemoteContents,
} from './serialize.ts';

export async function exportFleet(client: Client, { json }: ClientOptions): Promise<void> {
  const roots = (await fetchProviders(client, CONTENTS_SELECTION)).filter(({ parentId }) => parentId === null);
  const records = await fetchRecords(client, RECORD_TYPES);
  // Fetched last, so that they include every aggregate that a provider or policy references.
  const aggregates = await fetchAggregates(client);
  const getName = createAggregateNamer(aggregates);
  const sections = RECORD_TYPES.map((type) => [
    type.section,
    records[type.section]?.map((record) => type.serialize(record, getName)),
  ]);
  const contents = {
    aggregates: aggregates.map(serializeAggregate),
    ...Object.fromEntries(sections),
    providers: roots.map((root) => serializeTree(root, getName)),
  };
  return printFleetFile(contents, json);
}

/** Includes empty fields, so that applying the file also removes later additions. */
function serializeTree(provider: RemoteProvider, getName: AggregateNamer): FileRecord {
  const children = provider.children.map((child) => serializeTree(child, getName));
  return { name: provider.name, id: provider.id, ...serializeRemoteContents(provider, getName), children };
}
