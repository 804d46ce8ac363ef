import {
  type ResourceLimit as AllowanceShape,
  BASE_CLASSES,
  type TraitAmount as TraitAmountShape,
} from '../../domain/resources.ts';
import type { UsageTotals } from '../../fleet/usage-index.ts';
import { builder } from '../builder.ts';
import { ResourceAmount } from '../claims/allocation.ts';
import { ResourceAmountInput } from '../claims/request.ts';

const description = 'A number of consumers and amounts of some classes. It does not constrain what it omits.';

const TraitAmount = builder.objectRef<TraitAmountShape>('TraitAmount').implement({
  description: 'An amount of one class on the providers that have a trait, or whose root has it.',
  fields: (t) => ({
    resourceClass: t.exposeString('resourceClass', { description: 'Such as PGPU.' }),
    trait: t.exposeString('trait', { description: 'Such as CUSTOM_A100.' }),
    amount: t.expose('amount', { type: 'Amount', description: "In the class's unit." }),
  }),
});

const TraitAmountInput = builder.inputType('TraitAmountInput', {
  description: 'A limit on one class on the providers that have a trait, or whose root has it.',
  fields: (t) => ({
    resourceClass: t.string({ required: true, description: `Any class but ${BASE_CLASSES.join(', ')}.` }),
    trait: t.string({ required: true, description: 'Such as a GPU model.' }),
    amount: t.field({ type: 'Amount', required: true, description: 'It may be 0.' }),
  }),
});

export const Allowance = builder.objectRef<AllowanceShape>('Allowance').implement({
  description,
  fields: (t) => ({
    consumers: t.expose('consumers', { type: 'Amount', nullable: true, description: 'How many consumers.' }),
    resources: t.expose('resources', { type: [ResourceAmount], description: 'The amount of each resource class.' }),
    traitResources: t.field({
      type: [TraitAmount],
      description: 'The amounts by trait that the maximum names.',
      resolve: ({ traitResources }) => traitResources ?? [],
    }),
  }),
});

export const AllowanceInput = builder.inputType('AllowanceInput', {
  description,
  fields: (t) => ({
    consumers: t.field({ type: 'Amount', description: 'How many consumers.' }),
    resources: t.field({ type: [ResourceAmountInput], description: 'The amount of each resource class. It may be 0.' }),
    traitResources: t.field({ type: [TraitAmountInput], description: 'Limits by trait. Only for a maximum.' }),
  }),
});

export function toAllowance(
  totals: UsageTotals | undefined,
  traitResources: readonly TraitAmountShape[],
): AllowanceShape {
  return { consumers: totals?.consumerCount ?? 0, resources: totals?.amounts ?? [], traitResources };
}
