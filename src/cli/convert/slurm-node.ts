import { RangeExpander } from '../files/host-ranges.ts';
import {
  buildGpu,
  buildInventories,
  checkGpuCount,
  type FileProvider,
  type FleetBuilder,
  toCustomName,
} from './fleet-builder.ts';
import type { SlurmParameter } from './slurm-syntax.ts';

type Parameters = ReadonlyMap<string, SlurmParameter>;

const KEY_ALIASES = new Map([
  ['procs', 'cpus'],
  ['feature', 'features'],
]);
/** Parameters that are converted, or that only configure how Slurm connects to a node. */
const HANDLED_KEY =
  /^(boards|sockets(perboard)?|corespersocket|threadspercore|cpus|corespeccount|cpuspeclist|realmemory|memspeclimit|tmpdisk|features|gres|state|reason|nodehostname|nodeaddr|bcastaddr|port)$/;
const UNCONVERTED_KEY = /^(weight|cpubind|restrictedcorespergpu|topology|tresweights|parameters)$/;
const GRES =
  /^(?<name>[\w.-]+)(:(?!no_consume\b|\d+[KMGTP]?$)(?<type>[\w.+-]+))?(?<noConsume>:no_consume)?(:(?<count>\d{1,15})(?<suffix>[KMGTP])?)?$/i;

/** Overlays a line's parameters on those of the preceding `NodeName=DEFAULT` lines. */
export function mergeNodeParameters(defaults: Parameters, parameters: Parameters): Parameters {
  const merged = new Map(defaults);
  for (const [lowerCaseKey, parameter] of parameters) {
    const key = KEY_ALIASES.get(lowerCaseKey) ?? lowerCaseKey;
    if (!HANDLED_KEY.test(key) && !UNCONVERTED_KEY.test(key))
      throw parameter.createError('is not a parameter of a node');
    merged.set(key, parameter);
  }
  return merged;
}

export function listFeatures(parameters: Parameters): string[] {
  return parameters.get('features')?.value.split(',').filter(Boolean) ?? [];
}

/** Undefined if the node is schedulable. */
export function getCordonReason(
  state: SlurmParameter | undefined,
  reason: SlurmParameter | undefined,
): string | undefined {
  const value = state?.value.toUpperCase() ?? 'UNKNOWN';
  if (/^(DOWN|DRAIN|FAIL|FAILING|FUTURE)$/.test(value)) return reason?.value || `${value} in Slurm`;
  if (/^(UNKNOWN|IDLE|CLOUD)$/.test(value)) return undefined;
  throw state?.createError(`"${state.value}" is not a state of a node`);
}

export function convertSlurmNode(name: string, parameters: Parameters, builder: FleetBuilder): FileProvider {
  for (const [key, parameter] of parameters) {
    if (UNCONVERTED_KEY.test(key)) builder.addWarning(name, `${parameter.key} is not converted`);
  }
  const memory = parseInteger(parameters.get('realmemory'));
  if (memory === undefined) builder.addWarning(name, 'has no RealMemory, and so no MEMORY_MB');
  const cpus = countCpus(parameters);
  if (!cpus) builder.addWarning(name, 'has no CPUs, Sockets or CoresPerSocket, and so no VCPU');
  const totals: Record<string, number> = {
    VCPU: cpus?.total ?? 0,
    MEMORY_MB: memory ?? 0,
    DISK_GB: Math.floor((parseInteger(parameters.get('tmpdisk')) ?? 0) / 1024),
  };
  const reserved = { VCPU: cpus?.reserved ?? 0, MEMORY_MB: parseInteger(parameters.get('memspeclimit')) ?? 0 };
  if (memory && reserved.MEMORY_MB > memory) throw parameters.get('memspeclimit')?.createError('exceeds RealMemory');

  const traits = new Set(listFeatures(parameters).map(toCustomName));
  const children: FileProvider[] = [];
  for (const { name: gresName, type, count, isConsumable, createError } of parseGres(parameters.get('gres'))) {
    const customName = toCustomName(`${gresName} ${type ?? ''}`);
    if (!isConsumable) traits.add(customName);
    else if (gresName === 'gpu') {
      checkGpuCount(count, createError);
      for (let index = 0; index < count; index++) children.push(buildGpu(name, children.length, type));
    } else if (gresName === 'mps' || gresName === 'shard') {
      builder.addWarning(name, `Gres ${gresName} is not converted, because it shares GPUs that are counted whole`);
    } else totals[customName] = (totals[customName] ?? 0) + count;
  }
  const cordonReason = getCordonReason(parameters.get('state'), parameters.get('reason'));
  return { name, inventories: buildInventories(totals, reserved), traits: [...traits], cordonReason, children };
}

function parseInteger(parameter: SlurmParameter | undefined): number | undefined {
  if (!parameter || /^\d{1,15}$/.test(parameter.value)) return parameter && Number(parameter.value);
  throw parameter.createError(`"${parameter.value}" is not an integer`);
}

function countCpus(parameters: Parameters): { total: number; reserved: number } | undefined {
  const [cpus, boards = 1, sockets, socketsPerBoard, cores, threads] = [
    'cpus',
    'boards',
    'sockets',
    'socketsperboard',
    'corespersocket',
    'threadspercore',
  ].map((key) => parseInteger(parameters.get(key)));
  if ([cpus, sockets, socketsPerBoard, cores, threads].every((value) => value === undefined)) return undefined;
  const socketCount = socketsPerBoard ? boards * socketsPerBoard : sockets;
  const coreCount = (socketCount ?? boards) * (cores ?? 1);
  const threadCount = coreCount * (threads ?? 1);
  // Slurm ignores a CPUs that is not the number of sockets, cores or threads.
  const isConsistent = socketCount === undefined || [socketCount, coreCount, threadCount].includes(cpus ?? 0);
  const total = cpus && isConsistent ? cpus : threadCount;
  const cpusPerCore = socketCount === undefined || total === threadCount ? (threads ?? 1) : 1;

  const specList = parameters.get('cpuspeclist');
  if (specList && !/^\d[\d,-]*$/.test(specList.value))
    throw specList.createError(`"${specList.value}" is not a list of ids`);
  const specIds = specList ? new RangeExpander().expandList(`[${specList.value}]`, specList.createError) : [];
  const specCores = new Set(specIds.map((id) => Math.floor(Number(id) / (threads ?? 1))));
  const reserved = (parseInteger(parameters.get('corespeccount')) ?? specCores.size) * cpusPerCore;
  if (reserved > total) throw (specList ?? parameters.get('corespeccount'))?.createError(`exceeds the ${total} CPUs`);
  return { total, reserved };
}

interface Gres extends Pick<SlurmParameter, 'createError'> {
  readonly name: string;
  readonly type: string | undefined;
  readonly count: number;
  readonly isConsumable: boolean;
}

/** Parses a list of NAME[:TYPE][:no_consume][:COUNT[KMGTP]]. A socket affinity such as "(S:0-1)" is dropped. */
function parseGres(parameter: SlurmParameter | undefined): Gres[] {
  if (!parameter) return [];
  const { value, createError } = parameter;
  return value
    .replace(/\(S:[\d,-]*\)/g, '')
    .split(',')
    .filter(Boolean)
    .map((text) => {
      const { name, type, noConsume, count = '1', suffix } = GRES.exec(text)?.groups ?? {};
      const total = Number(count) * 1024 ** (suffix ? 'KMGTP'.indexOf(suffix.toUpperCase()) + 1 : 0);
      if (!name || type?.startsWith('-') || !Number.isSafeInteger(total))
        throw createError(`"${text}" is not NAME[:TYPE]:COUNT`);
      return { name: name.toLowerCase(), type, count: total, isConsumable: !noConsume, createError };
    });
}
