import type { PlacementRequest } from '../domain/request.ts';
import type { ResourceAmount } from '../domain/resources.ts';
import type { Host } from '../fleet/provider.ts';
import { JsonWriter } from '../lib/json-writer.ts';
import type { Candidate } from '../search/candidate.ts';
import { getCandidateHosts, type ProviderSummary, summarizeProvider } from '../search/summary.ts';
import { sortStandardFirst } from './names.ts';
import { keyByClass } from './resources.ts';
import type { Version } from './versions.ts';

// This is the largest and most frequent reply, so it is written directly as text. Nothing in it needs escaping: it has
// UUIDs, numbers, and the validated names of groups, classes and traits.

/** The initial buffer size per candidate, chosen so that the buffer rarely grows. */
const BYTES_PER_CANDIDATE = 1280;

/** Formats summaries that were captured at the search. */
type LazyText = () => string;

export async function printCandidates(
  summaryCache: TreeSummaryCache,
  request: PlacementRequest,
  candidates: readonly Candidate[],
  version: Version,
): Promise<Uint8Array<ArrayBuffer>> {
  const summaries = version.nestedCandidates
    ? summaryCache.getSummaries(getCandidateHosts(candidates), version)
    : summarizeAllocatedProviders(request, candidates, version);
  const writer = new JsonWriter({ expectedLength: BYTES_PER_CANDIDATE * candidates.length });
  await writer.write('{"allocation_requests":[').writeItems(candidates, createCandidateFormatter(version));
  await writer.write('],"provider_summaries":{').writeItems(summaries, (formatText) => formatText());
  return writer.write('}}').toBytes();
}

function createCandidateFormatter({ allocationsByProvider, mappings }: Version): (candidate: Candidate) => string {
  // Most candidates share the request's lists.
  const textsByList = new Map<readonly ResourceAmount[], string>();
  const formatList = (resources: readonly ResourceAmount[]): string =>
    resources.map(({ resourceClass, amount }) => `"${resourceClass}":${amount}`).join();
  return ({ totals, groupAllocations }) => {
    let text = '';
    for (const { provider, resources } of totals) {
      const amounts = textsByList.get(resources) ?? textsByList.getOrInsert(resources, formatList(resources));
      if (text) text += ',';
      text += allocationsByProvider
        ? `"${provider.id}":{"resources":{${amounts}}}`
        : `{"resource_provider":{"uuid":"${provider.id}"},"resources":{${amounts}}}`;
    }
    if (!allocationsByProvider) return `{"allocations":[${text}]}`;
    if (!mappings) return `{"allocations":{${text}}}`;
    let currentGroup: string | undefined;
    for (const { group, provider } of groupAllocations) {
      if (group === currentGroup) text += `","${provider.id}`;
      else text += `${currentGroup === undefined ? '},"mappings":{"' : '"],"'}${group}":["${provider.id}`;
      currentGroup = group;
    }
    return `{"allocations":{${text}"]}}`;
  };
}

function printSummary(
  { record, rootId, resources }: ProviderSummary,
  version: Version,
  classes?: ReadonlySet<string>,
): string {
  const includedResources = resources.filter(({ resourceClass }) => classes?.has(resourceClass) ?? true);
  const summary = {
    resources: keyByClass(includedResources, ({ capacity, used }) => ({ capacity, used })),
    traits: version.candidateTraits ? sortStandardFirst(record.traits) : undefined,
    ...(version.nestedCandidates && { parent_provider_uuid: record.parentId, root_provider_uuid: rootId }),
  };
  return `"${record.id}":${JSON.stringify(summary)}`;
}

/** Caches each tree's summaries by `host.revision`. The text is the same in all versions with nested providers. */
export class TreeSummaryCache {
  readonly #entries = new WeakMap<Host, { readonly revision: number; readonly text: LazyText }>();

  getSummaries(hosts: Iterable<Host>, version: Version): LazyText[] {
    return [...hosts].map((host) => {
      const cached = this.#entries.get(host);
      if (cached?.revision === host.revision) return cached.text;
      let content: readonly ProviderSummary[] | string = host.providers.map(summarizeProvider);
      const text = (): string => {
        if (typeof content !== 'string') content = content.map((summary) => printSummary(summary, version)).join();
        return content;
      };
      this.#entries.set(host, { revision: host.revision, text });
      return text;
    });
  }
}

/** Old versions summarise only the providers that have an allocation. */
function summarizeAllocatedProviders(
  { groups }: PlacementRequest,
  candidates: readonly Candidate[],
  version: Version,
): LazyText[] {
  const providers = new Set(candidates.flatMap(({ totals }) => totals.map(({ provider }) => provider)));
  const requestedClasses = new Set(
    groups.flatMap(({ resources }) => resources.map(({ resourceClass }) => resourceClass)),
  );
  const classes = version.summariseAllClasses ? undefined : requestedClasses;
  return Array.from(providers, summarizeProvider).map((summary) => () => printSummary(summary, version, classes));
}
