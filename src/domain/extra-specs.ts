import { type CapabilityFilter, type CapabilityOperator, parseCapabilityNumber } from './capability.ts';
import { DomainError } from './errors.ts';
import type { GroupedRequestInput } from './request.ts';
import type { ResourceAmount } from './resources.ts';

type TraitLists = Record<'required' | 'forbidden', string[]>;

interface Group {
  readonly name: string;
  readonly resources: ResourceAmount[];
  readonly traits: TraitLists;
}

/** The keys that Nova translates into a trait of the compute node, by value. Null adds no constraint. */
const TRAIT_SPECS = new Map<string, Record<string, readonly [keyof TraitLists, trait: string] | null>>([
  ['os:secure_boot', { required: ['required', 'COMPUTE_SECURITY_UEFI_SECURE_BOOT'], optional: null, disabled: null }],
  [
    'hw:tpm_version',
    { '1.2': ['required', 'COMPUTE_SECURITY_TPM_1_2'], '2.0': ['required', 'COMPUTE_SECURITY_TPM_2_0'] },
  ],
  [
    'hw:cpu_thread_policy',
    { require: ['required', 'HW_CPU_HYPERTHREADING'], isolate: ['forbidden', 'HW_CPU_HYPERTHREADING'], prefer: null },
  ],
  [
    'hw:pci_numa_affinity_policy',
    { socket: ['required', 'COMPUTE_SOCKET_PCI_NUMA_AFFINITY'], required: null, preferred: null, legacy: null },
  ],
]);

const TRUE_VALUE = /^(1|t|true|on|y|yes)$/i;
const FALSE_VALUE = /^(0|f|false|off|n|no)$/i;

/** The keys that affect placement in Nova and have no translation here. `noOpValue` matches values without effect. */
const UNSUPPORTED_SPECS: readonly { key: RegExp; noOpValue?: RegExp; alternative: string }[] = [
  { key: /^hw:cpu_policy$/, noOpValue: /^shared$/, alternative: 'resources:PCPU' },
  { key: /^hw:emulator_threads_policy$/, noOpValue: /^share$/, alternative: 'resources:PCPU' },
  { key: /^hw:cpu_(realtime|dedicated_mask)$/, noOpValue: /^(f|false|off|n|no)$/i, alternative: 'resources:PCPU' },
  { key: /^hw:numa_/, alternative: 'a request group for each NUMA node' },
  { key: /^hw:(mem_page_size|pmem)$/, alternative: 'a custom resource class' },
  { key: /^hw:ephemeral_encryption$/, noOpValue: FALSE_VALUE, alternative: 'trait:COMPUTE_EPHEMERAL_ENCRYPTION' },
  { key: /^(pci_passthrough:alias|accel:device_profile)$/, alternative: 'a request group for each device' },
  { key: /^aggregate_instance_extra_specs:/, alternative: 'a trait, or a policy on the aggregate' },
  // Nova matches an unscoped key against the host's capabilities or its aggregates' metadata, depending on its filters.
  { key: /^(?!hide_hypervisor_id$)[^:]*$/, alternative: 'the prefix "capabilities:"' },
];

/** Parses a Nova flavor's extra specs. Keys that do not affect placement in Nova are ignored. */
export function parseExtraSpecs(specs: Readonly<Record<string, string>>): GroupedRequestInput {
  const groups = new Map<string, Group>();
  const getGroup = (name: string): Group =>
    groups.getOrInsertComputed(name, () => ({ name, resources: [], traits: { required: [], forbidden: [] } }));
  const rootTraits: TraitLists = { required: [], forbidden: [] };
  const rootCapabilities: CapabilityFilter[] = [];
  let groupPolicy: GroupedRequestInput['groupPolicy'];

  for (const [key, rawValue] of Object.entries(specs)) {
    const value = rawValue.trim();
    const [, namespace, groupName = '', name = ''] = /^(resources|trait)([\w-]*):(.*)$/s.exec(key) ?? [];
    const traitsByValue = TRAIT_SPECS.get(key);
    if (namespace === 'trait') {
      if (value !== 'required' && value !== 'forbidden')
        throw createValueError(key, '"required" or "forbidden"', value);
      getGroup(groupName).traits[value].push(name);
    } else if (namespace === 'resources') {
      if (!/^\d+$/.test(value)) throw createValueError(key, 'a whole number', value);
      if (Number(value) > 0) getGroup(groupName).resources.push({ resourceClass: name, amount: Number(value) });
    } else if (key === 'group_policy') {
      if (value !== 'none' && value !== 'isolate') throw createValueError(key, '"none" or "isolate"', value);
      groupPolicy = value === 'none' ? 'NONE' : 'ISOLATE';
    } else if (key.startsWith('capabilities:')) {
      rootCapabilities.push(...parseRequirement(key, value));
    } else if (key === 'hw:mem_encryption') {
      if (!TRUE_VALUE.test(value) && !FALSE_VALUE.test(value)) throw createValueError(key, 'a boolean', value);
      if (TRUE_VALUE.test(value)) getGroup('').resources.push({ resourceClass: 'MEM_ENCRYPTION_CONTEXT', amount: 1 });
    } else if (traitsByValue) {
      const values = Object.keys(traitsByValue);
      if (!values.includes(value)) throw createValueError(key, `one of ${values.join(', ')}`, value);
      const constraint = traitsByValue[value];
      if (constraint) rootTraits[constraint[0]].push(constraint[1]);
    } else {
      checkIsIgnorable(key, value);
    }
  }
  return { groups: [...groups.values()], groupPolicy, rootTraits, rootCapabilities };
}

function checkIsIgnorable(key: string, value: string): void {
  const spec = UNSUPPORTED_SPECS.find((unsupported) => unsupported.key.test(key));
  if (!spec || spec.noOpValue?.test(value)) return;
  const message = `affects placement in Nova and is not supported: remove it, or use ${spec.alternative}`;
  throw new DomainError('INVALID', message, { field: [key] });
}

const COMPARISONS: Readonly<Record<string, CapabilityOperator>> = {
  '==': 'EQ',
  '!=': 'NE',
  '<=': 'LTE',
  '>=': 'GTE',
  '<': 'LT',
  '>': 'GT',
  // In Nova, a single equals sign means "at least".
  '=': 'GTE',
};

function parseRequirement(specKey: string, text: string): CapabilityFilter[] {
  const key = specKey.slice('capabilities:'.length);
  const [, symbol, rest = ''] = /^(<in>|<all-in>|<or>|s?(?:[=!<>]=|[<>])|=)(.*)$/s.exec(text) ?? [];
  const operand = rest.trim();
  if (symbol === undefined) return [{ key, operator: 'EQ', value: text }];
  if (operand === '') throw createValueError(specKey, `a value after ${symbol}`, text);
  if (symbol === '<in>') return [{ key, operator: 'HAS_SUBSTRING', value: operand }];
  if (symbol === '<all-in>') return operand.split(/\s+/).map((value) => ({ key, operator: 'HAS_SUBSTRING', value }));
  if (symbol === '<or>') return [{ key, operator: 'ONE_OF', value: operand.split('<or>').map((item) => item.trim()) }];

  const operator = COMPARISONS[symbol.replace('s', '')] as CapabilityOperator;
  if (symbol.startsWith('s')) return [{ key, operator, value: operand }];
  const value = parseCapabilityNumber(operand);
  if (!Number.isFinite(value)) throw createValueError(specKey, `a number after ${symbol}`, operand);
  return [{ key, operator, value }];
}

function createValueError(key: string, expected: string, actual: string): DomainError {
  return new DomainError('INVALID', `takes ${expected}, not "${actual}"`, { field: [key] });
}
