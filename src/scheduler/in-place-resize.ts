import type { Allocation } from '../domain/consumer.ts';
import type { ResourceAmount } from '../domain/resources.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import { SearchBudget } from '../search/budget.ts';
import { CompiledRequest, type Pins, type RequestPart } from '../search/compiled-request.ts';
import { HostSearch } from '../search/host-search.ts';

/** The cost of compiling a request, which bounds the attempts for a very large one. */
const STEPS_PER_SLOT = 64;

/** A provider that a consumer holds, and the parts of its new request that could be pinned to it. */
interface PinOption {
  readonly provider: Provider;
  readonly parts: readonly RequestPart[];
}

/**
 * Returns `compiled` with each part pinned to its current provider, wherever the rest then still fits on `host`.
 * A running job must not get another GPU or disk only because a weigher scores that one higher.
 */
export function pinCurrentProviders(
  compiled: CompiledRequest,
  host: Host,
  currentAllocations: readonly Allocation[],
): CompiledRequest {
  const budget = new SearchBudget();
  const tryPinning = (pinnedRequest: CompiledRequest, pinOptions: readonly PinOption[]): CompiledRequest => {
    if (pinOptions.length === 0 || budget.steps < 0) return pinnedRequest;
    budget.steps -= STEPS_PER_SLOT * compiled.slotCount;
    const pins = addPins(pinnedRequest.options.pins, pinOptions);
    const trialRequest = new CompiledRequest(compiled.fleet, compiled.request, { ...compiled.options, pins });
    if (HostSearch.open(trialRequest, host, budget)?.next()) return trialRequest;
    // Usually every pin holds. If not, bisection finds the few that do not.
    const half = pinOptions.length >> 1;
    return half === 0
      ? pinnedRequest
      : tryPinning(tryPinning(pinnedRequest, pinOptions.slice(0, half)), pinOptions.slice(half));
  };
  return tryPinning(compiled, findPinOptions(compiled, host, currentAllocations));
}

/** A named group keeps its own providers. The other allocations are matched by resource class. */
function findPinOptions(
  { fleet, request, unnamed }: CompiledRequest,
  host: Host,
  currentAllocations: readonly Allocation[],
): PinOption[] {
  const reachable = new Set(fleet.trees.getReachableProviders(host));
  const named = request.groups.filter((group) => group !== unnamed);
  const newGroups = named.filter(({ name }) => !currentAllocations.some(({ group }) => group === name));
  return currentAllocations.flatMap(({ group, providerId, resources }): PinOption[] => {
    const provider = fleet.trees.get(providerId);
    if (!provider || !reachable.has(provider)) return [];
    const sameGroup = named.find(({ name }) => name === group);
    if (sameGroup) return [{ provider, parts: [sameGroup] }];
    const isHeld = ({ resourceClass }: ResourceAmount): boolean =>
      resources.some((entry) => entry.resourceClass === resourceClass);
    return [
      ...(unnamed?.resources.filter(isHeld) ?? []).map((resource) => ({ provider, parts: [resource] })),
      { provider, parts: newGroups.filter((newGroup) => newGroup.resources.some(isHeld)) },
    ];
  });
}

/** Pins each option's provider to the first of its parts that has an unpinned copy. */
function addPins(before: Pins | undefined, pinOptions: readonly PinOption[]): Pins {
  const pins = new Map(before);
  const getPins = (part: RequestPart): readonly Provider[] => pins.get(part) ?? [];
  for (const { provider, parts } of pinOptions) {
    const part = parts.find((entry) => getPins(entry).length < ('count' in entry ? entry.count : 1));
    if (part) pins.set(part, [...getPins(part), provider]);
  }
  return pins;
}
