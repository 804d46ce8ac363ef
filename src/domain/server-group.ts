export const SERVER_GROUP_POLICIES = ['AFFINITY', 'ANTI_AFFINITY', 'SOFT_AFFINITY', 'SOFT_ANTI_AFFINITY'] as const;
export type ServerGroupPolicy = (typeof SERVER_GROUP_POLICIES)[number];

/** An affinity or anti-affinity rule over consumers of one project. */
export interface ServerGroupRecord {
  readonly projectId: string;
  readonly name: string;
  readonly policy: ServerGroupPolicy;
  /** The failure domain: "host", "zone", or a key of aggregate metadata such as "rack". */
  readonly domain: string;
  /** The maximum member count in one domain. Null means 1 under ANTI_AFFINITY, and no limit otherwise. */
  readonly maxPerDomain: number | null;
}

export function formatServerGroupKey(projectId: string, name: string): string {
  return `${projectId}\0${name}`;
}
