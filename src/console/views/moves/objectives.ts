import type { OperationResult } from 'urql';
import { client } from '../../api/client.ts';
import {
  PlanDrainDocument,
  type PlanFragment,
  PlanRebalanceDocument,
  type RebalanceObjectiveInput,
} from '../../api/generated.ts';
import { formatNumber, formatPercent } from '../../utils/format.ts';
import { DEFAULT_REQUEST, parseRequestText } from '../request/request-text.tsx';

export type PlanResult = OperationResult<{ plan: PlanFragment }>;

export interface Objective {
  readonly label: string;
  /** The text field of the objective's parameter, if it has one. */
  readonly argument?: { readonly label: string; readonly defaultValue: string };
  /** What `objectiveBefore` and `objectiveAfter` measure. */
  readonly metric: string;
  readonly formatMetric: (value: number) => string;
  readonly requestPlan: (argument: string) => PromiseLike<PlanResult>;
}

function splitList(text: string): string[] {
  return text.split(',').map((item) => item.trim());
}

function planRebalance(objective: RebalanceObjectiveInput): PromiseLike<PlanResult> {
  return client.query(PlanRebalanceDocument, { objective });
}

export const OBJECTIVES = new Map<string, Objective>([
  [
    'drain',
    {
      label: 'Drain hosts or devices',
      argument: { label: 'Names, separated by commas', defaultValue: '' },
      metric: 'Consumers remaining',
      formatMetric: formatNumber,
      requestPlan: (names) => client.query(PlanDrainDocument, { providerIds: splitList(names) }),
    },
  ],
  [
    'defragment',
    {
      label: 'Defragment for a request',
      argument: { label: 'Request', defaultValue: DEFAULT_REQUEST },
      metric: 'Copies that fit',
      formatMetric: formatNumber,
      requestPlan: (text) => planRebalance({ defragmentFor: parseRequestText(text) }),
    },
  ],
  [
    'consolidate',
    {
      label: 'Consolidate',
      metric: 'Hosts in use',
      formatMetric: formatNumber,
      requestPlan: () => planRebalance({ consolidate: true }),
    },
  ],
  [
    'balance',
    {
      label: 'Balance utilisation',
      argument: { label: 'Classes, separated by commas', defaultValue: 'VCPU' },
      metric: 'Highest utilisation',
      formatMetric: formatPercent,
      requestPlan: (classes) => planRebalance({ balanceClasses: splitList(classes) }),
    },
  ],
]);
