import type { Host } from '../../fleet/provider.ts';
import { hasCapacity } from '../../policies/devices.ts';
import type { Trial } from '../trial.ts';

/**
 * Orders the hosts so that first fit approximates the default weighers: hosts without devices, then those whose devices
 * the items request, fullest first, then those with devices that no item requests.
 */
export function sortHostsByDevices(trial: Trial): readonly Host[] {
  const [item] = trial.items;
  const deviceClasses = [...((item && trial.getSelector(item)?.statistics.deviceClasses) ?? [])];
  if (deviceClasses.length === 0) return trial.hosts;
  const computeRank = (host: Host): number => {
    const ownClasses = deviceClasses.filter((name) => hasCapacity(host, name));
    if (ownClasses.length === 0) return 0;
    return (ownClasses.every((name) => trial.classes.includes(name)) ? 2 : 4) - trial.room.fullness(host);
  };
  const ranks = trial.hosts.map(computeRank);
  return trial.hosts.toSorted((a, b) => (ranks[a.position] as number) - (ranks[b.position] as number));
}
