import type { CapabilityValue } from '../../domain/capability.ts';
import { LIMITS } from '../../domain/limits.ts';
import { providerNameInput } from '../../domain/provider.ts';
import { normalizeTitle } from '../files/spelling.ts';
import type { ErrorFactory } from '../files/text.ts';
import { formatCount } from '../terminal.ts';

/** A provider in the format of a fleet file. `apply` keeps the server's value of an undefined field. */
export interface FileProvider {
  readonly name: string;
  readonly inventories?: Record<string, number | { total: number; reserved: number }> | undefined;
  readonly traits?: string[] | undefined;
  readonly capabilities?: Record<string, CapabilityValue | undefined> | undefined;
  aggregates?: string[] | undefined;
  cordonReason?: string | undefined;
  readonly children?: FileProvider[] | undefined;
}

interface FileAggregate {
  readonly name: string;
  readonly zone?: string;
  readonly metadata?: Record<string, string>;
}

/** Collects the hosts, aggregates and warnings of a conversion. */
export class FleetBuilder {
  readonly hosts = new Map<string, FileProvider>();
  readonly #providerNames = new Set<string>();
  readonly #aggregates = new Map<string, FileAggregate>();
  readonly #subjectsByWarning = new Map<string, Set<string>>();
  readonly #onHostAdded: () => void;

  constructor(onHostAdded: () => void) {
    this.#onHostAdded = onHostAdded;
  }

  addHost(host: FileProvider, createError: ErrorFactory): void {
    const addNames = ({ name, children = [] }: FileProvider): void => {
      const issue = providerNameInput.safeParse(name).error?.issues[0];
      if (issue) throw createError(`the name "${name}" ${issue.message}`);
      if (this.#providerNames.has(name)) throw createError(`"${name}" is defined more than once`);
      if (this.#providerNames.add(name).size > LIMITS.expandedNames) {
        throw createError(`exceeds the limit of ${LIMITS.expandedNames} providers`);
      }
      children.forEach(addNames);
    };
    addNames(host);
    this.hosts.set(host.name, host);
    this.#onHostAdded();
  }

  addToAggregate(host: FileProvider, aggregate: FileAggregate): void {
    this.#aggregates.set(aggregate.name, { ...this.#aggregates.get(aggregate.name), ...aggregate });
    host.aggregates = [...new Set(host.aggregates).add(aggregate.name)];
  }

  /** Each `message` is printed once, with its first `subject` and the number of others. */
  addWarning(subject: string, message: string): void {
    this.#subjectsByWarning.getOrInsert(message, new Set()).add(subject);
  }

  listWarnings(): string[] {
    return Array.from(this.#subjectsByWarning, ([message, subjects]) => {
      const [first] = subjects;
      return `${first}${subjects.size > 1 ? ` and ${formatCount(subjects.size - 1, 'other')}` : ''}: ${message}`;
    });
  }

  build(): { aggregates: FileAggregate[] | undefined; providers: FileProvider[] } {
    const aggregates = this.#aggregates.size > 0 ? [...this.#aggregates.values()] : undefined;
    return { aggregates, providers: [...this.hosts.values()] };
  }
}

/** Converts "gpu a100" to the trait or resource class CUSTOM_GPU_A100. */
export function toCustomName(text: string): string {
  return `CUSTOM_${normalizeTitle(text).replace(/[^A-Z0-9]/g, '_')}`.slice(0, 255);
}

/** Omits totals of 0, which no inventory may have. */
export function buildInventories(
  totals: Record<string, number>,
  reserved: Record<string, number> = {},
): FileProvider['inventories'] {
  const entries = Object.entries(totals).filter(([, total]) => total > 0);
  return Object.fromEntries(
    entries.map(([name, total]) => [name, reserved[name] ? { total, reserved: reserved[name] } : total]),
  );
}

export function buildGpu(
  hostName: string,
  index: number,
  model: string | undefined,
  capabilities: FileProvider['capabilities'] = {},
): FileProvider {
  return {
    name: `${hostName}-gpu${index}`,
    inventories: { PGPU: 1 },
    traits: model ? [toCustomName(`GPU ${model}`)] : undefined,
    capabilities: { gpu_model: model, ...capabilities },
  };
}

export function checkGpuCount(count: number, createError: ErrorFactory): void {
  if (count > LIMITS.gpusPerHost) throw createError(`${count} exceeds the limit of ${LIMITS.gpusPerHost} GPUs a host`);
}
