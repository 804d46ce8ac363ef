import { z } from 'zod';
import { consumerIdInput } from './consumer.ts';
import { labelInput, listInput, setInput, uuidInput, withDefault } from './input.ts';
import { LIMITS } from './limits.ts';
import { providerNameInput } from './provider.ts';

const hintFields = z.object({
  /** A host's id or name, here and in the next two fields. */
  host: providerNameInput.nullish(),
  avoidHosts: setInput(providerNameInput).nullish(),
  onlyHosts: setInput(providerNameInput).nullish(),
  zone: labelInput.nullish(),
  preferredZone: labelInput.nullish(),
  preferredAggregates: setInput(uuidInput).nullish(),
  sameHostAs: setInput(consumerIdInput).nullish(),
  differentHostFrom: setInput(consumerIdInput).nullish(),
  serverGroup: labelInput.nullish(),
  serviceClass: labelInput.nullish(),
  topologyLevels: listInput(labelInput, LIMITS.topologyLevels).nullish(),
});

/** Hints as given. For an existing consumer, an omitted field keeps the stored hint and null clears it. */
export type PartialHints = z.output<typeof hintFields>;

/** A client's placement constraints and preferences. They restrict and rank hosts, and never override a filter. */
export interface Hints {
  readonly host: string | null;
  readonly avoidHosts: readonly string[];
  readonly onlyHosts: readonly string[] | null;
  readonly zone: string | null;
  readonly preferredZone: string | null;
  readonly preferredAggregates: readonly string[];
  readonly sameHostAs: readonly string[];
  readonly differentHostFrom: readonly string[];
  readonly serverGroup: string | null;
  readonly serviceClass: string | null;
  /** Domain kinds, narrowest first. Only gangs and batches use it. */
  readonly topologyLevels?: readonly string[] | null | undefined;
  /** For a queue item whose `sameHostAs` and `differentHostFrom` were resolved to hosts: its hints before that. */
  readonly unresolved?: Hints | undefined;
}

export function applyHintDefaults(hints: PartialHints): Hints {
  return {
    host: hints.host ?? null,
    avoidHosts: hints.avoidHosts ?? [],
    onlyHosts: hints.onlyHosts ?? null,
    zone: hints.zone ?? null,
    preferredZone: hints.preferredZone ?? null,
    preferredAggregates: hints.preferredAggregates ?? [],
    sameHostAs: hints.sameHostAs ?? [],
    differentHostFrom: hints.differentHostFrom ?? [],
    serverGroup: hints.serverGroup ?? null,
    serviceClass: hints.serviceClass ?? null,
    ...(hints.topologyLevels && { topologyLevels: hints.topologyLevels }),
  };
}

export const partialHintsInput = withDefault(hintFields, {});
