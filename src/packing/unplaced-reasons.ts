import { catchDomainError, DomainError, type ErrorCode, type FieldPath } from '../domain/errors.ts';
import { evaluateHost, explainRequest } from '../scheduler/explain.ts';
import type { HostSelector } from '../scheduler/host-selector.ts';
import { HostFinder } from './host-finder.ts';
import type { Item } from './item.ts';
import type { Trial } from './trial.ts';

/** A full explanation searches every host, so one batch gets them only until this many hosts were searched. */
const MAX_HOSTS_EXPLAINED = 100_000;

export interface UnplacedItem {
  readonly index: number;
  readonly code: ErrorCode;
  readonly reason: string;
  /** Relative to the item. */
  readonly field: FieldPath;
}

type Cause = Omit<UnplacedItem, 'index'>;

/** Why each of `items` is unplaced, given the trial's current placements. */
export function explainUnplaced(trial: Trial, items: readonly Item[]): UnplacedItem[] {
  const forTenant = trial.transaction.actor.projectScope !== null;
  const causesByShape = new Map<number, Cause>();
  const finder = new HostFinder(trial);
  let remainingExplanations = Math.ceil(MAX_HOSTS_EXPLAINED / (trial.hosts.length + 1));

  const explainNoHost = (item: Item, selector: HostSelector): string => {
    const { pinnedHost } = selector;
    const failure = pinnedHost && !forTenant && evaluateHost(selector, pinnedHost)?.failure;
    if (failure) return `Host "${pinnedHost.root.name}" fails on ${failure}.`;
    const explanation = remainingExplanations-- > 0 ? explainRequest(selector, { forTenant }) : undefined;
    if (explanation?.steps.at(-1)?.hostsRemaining === 0) return explanation.summary;
    const amounts = trial.classes.flatMap((name, dimension) =>
      item.sizes[dimension] ? `${item.sizes[dimension]} ${name}` : [],
    );
    return `No eligible host has ${amounts.join(', ')} free.`;
  };
  const findCause = (item: Item, selector: HostSelector): Cause => {
    const host =
      selector.pinnedHost ??
      selector.currentHosts.find((current) => trial.fits(item, current)) ??
      finder.findHost(item);
    const wouldFit = host !== undefined && trial.place(item, host);
    if (wouldFit) trial.undo();
    const reason =
      trial.getError(item) ??
      (wouldFit
        ? 'It would fit, but the strategy left it out.'
        : catchDomainError(() => explainNoHost(item, selector)));
    return reason instanceof DomainError
      ? describeError(reason)
      : { code: 'NO_VALID_HOST', reason, field: ['request'] };
  };
  return items.map((item) => {
    const selector = trial.getSelector(item);
    const cause = selector
      ? causesByShape.getOrInsertComputed(item.shape, () => findCause(item, selector))
      : describeError(trial.getError(item) as DomainError);
    return { index: item.index, ...cause };
  });
}

export function describeError({ code, message, field }: DomainError): Cause {
  return { code, reason: message, field };
}
