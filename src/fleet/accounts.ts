import type { ConsumerRecord } from '../domain/consumer.ts';
import { getChargedResources } from '../domain/move.ts';
import { type PlacementRequest, sumRequestResources } from '../domain/request.ts';
import { formatTraitResource, type ResourceAmount, type ResourceLimit, type TraitAmount } from '../domain/resources.ts';
import { sum } from '../lib/numbers.ts';
import type { Fleet } from './fleet.ts';
import type { Host } from './provider.ts';
import { CONSUMERS, formatTrackKey } from './timeline.ts';
import type { TimelineView } from './timeline-track.ts';
import { type AccountKind, getChargedTraitAmount, hasTrait } from './trait-usage.ts';
import { UsageTotals } from './usage-index.ts';

/** A project's quota or a queue's maximum, with what counts against it. */
export interface Account {
  readonly kind: AccountKind;
  readonly name: string;
  /** Its `resources` include the limits by trait, under the names of `formatTraitResource`. */
  readonly limit: ResourceLimit;
  /** Their sum is the peak usage during the view: current usage, plus reservations, less consumers that end first. */
  readonly usages: readonly (UsageTotals | undefined)[];
}

/** Undefined if the project or queue has no limit. A queue's account includes its descendants. */
export function findAccount(
  fleet: Fleet,
  kind: Account['kind'],
  name: string,
  view: TimelineView,
): Account | undefined {
  const { usage, queueTree, timeline } = fleet;
  const limit = findMaximum(fleet, kind, name);
  if (!limit || (limit.consumers === null && limit.resources.length === 0 && !limit.traitResources?.length))
    return undefined;
  const usages = (kind === 'project' ? [name] : queueTree.getSubtreeNames(name)).flatMap((member) => {
    const current = (kind === 'project' ? usage.projects : usage.queues).get(member);
    const track = timeline.getTrack(formatTrackKey(kind, member));
    if (!track) return [current];
    const peakDelta = new UsageTotals();
    const resources = limit.resources.map(({ resourceClass }) => ({
      resourceClass,
      amount: track.getPeakDelta(resourceClass, view),
    }));
    peakDelta.add(track.getPeakDelta(CONSUMERS, view), [{ resources }]);
    return [current, peakDelta];
  });
  if (!limit.traitResources?.length) return { kind, name, limit, usages };
  const traitUsage = new UsageTotals();
  traitUsage.add(0, [{ resources: listTraitUsage(fleet, kind, name).map(toResourceAmount) }]);
  const resources = [...limit.resources, ...limit.traitResources.map(toResourceAmount)];
  return { kind, name, limit: { consumers: limit.consumers, resources }, usages: [...usages, traitUsage] };
}

function findMaximum(fleet: Fleet, kind: AccountKind, name: string): ResourceLimit | undefined {
  return fleet.getTable(kind === 'project' ? 'quota' : 'queue').get(name)?.maximum;
}

function toResourceAmount(entry: TraitAmount): ResourceAmount {
  return { resourceClass: formatTraitResource(entry), amount: entry.amount };
}

/** The current usage for each of the account's limits by trait. */
export function listTraitUsage(fleet: Fleet, kind: AccountKind, name: string): TraitAmount[] {
  const members = kind === 'project' ? [name] : fleet.queueTree.getSubtreeNames(name);
  return (findMaximum(fleet, kind, name)?.traitResources ?? []).map((limit) => ({
    ...limit,
    amount: sum(members.map((member) => fleet.traitUsage.getAmount(kind, member, limit))),
  }));
}

/** What `consumer` counts against an account, including its limits by trait. */
export function getAccountCharges(
  fleet: Fleet,
  kind: AccountKind,
  name: string,
  consumer: ConsumerRecord,
): readonly { readonly resources: readonly ResourceAmount[] }[] {
  const resources = findMaximum(fleet, kind, name)?.traitResources?.map((limit) =>
    toResourceAmount({ ...limit, amount: getChargedTraitAmount(fleet, consumer, limit) }),
  );
  return resources ? [...getChargedResources(consumer), { resources }] : getChargedResources(consumer);
}

/**
 * Accepts the hosts that have an alternative to each trait whose project quota `request` would exceed.
 * Returns undefined if it would exceed none.
 */
export function createTraitQuotaFilter(
  fleet: Fleet,
  projectId: string,
  request: PlacementRequest,
): ((host: Host) => boolean) | undefined {
  const exceeded = findMaximum(fleet, 'project', projectId)?.traitResources?.filter((limit) => {
    const requested = sumRequestResources(request).find(({ resourceClass }) => resourceClass === limit.resourceClass);
    return requested && requested.amount + fleet.traitUsage.getAmount('project', projectId, limit) > limit.amount;
  });
  if (!exceeded?.length) return undefined;
  return (host) =>
    exceeded.every(({ resourceClass, trait }) =>
      fleet.trees
        .getReachableProviders(host)
        .some((provider) => provider.inventories.has(resourceClass) && !hasTrait(provider, trait)),
    );
}

/** The accounts of a grant: its project, its queue and that queue's ancestors. */
export function listAccounts(fleet: Fleet, projectId: string, queueName: string, view: TimelineView): Account[] {
  const queueAccounts = fleet.queueTree
    .getPath(queueName)
    .reverse()
    .map(({ name }) => findAccount(fleet, 'queue', name, view));
  return [findAccount(fleet, 'project', projectId, view), ...queueAccounts].filter((account) => account !== undefined);
}
