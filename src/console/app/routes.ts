import {
  ArrowRightLeft,
  Boxes,
  ChartColumn,
  Gauge,
  History,
  LayoutGrid,
  ListOrdered,
  type LucideIcon,
  ScanSearch,
  SlidersHorizontal,
} from 'lucide-react';
import type { ComponentType } from 'react';
import { ConsumerView } from '../views/consumer/consumer-view.tsx';
import { ConsumersView } from '../views/consumer/consumers-view.tsx';
import { HistoryView } from '../views/history/history-view.tsx';
import { HostView } from '../views/host/host-view.tsx';
import { FleetView } from '../views/map/fleet-view.tsx';
import { MovesView } from '../views/moves/moves-view.tsx';
import { OverviewView } from '../views/overview/overview-view.tsx';
import { PoliciesView } from '../views/policy/policies-view.tsx';
import { QueuesView } from '../views/queue/queues-view.tsx';
import { RequestView } from '../views/request/request-view.tsx';
import { UsageView } from '../views/usage/usage-view.tsx';

interface ViewRoute {
  readonly path: string;
  readonly View: ComponentType;
  /** The action of the access rules that the view requires. */
  readonly action: string;
  /** Absent for a detail view, which is not in the navigation. */
  readonly link?: { readonly label: string; readonly Icon: LucideIcon };
}

export const ROUTES: readonly ViewRoute[] = [
  { path: '/', View: OverviewView, action: 'usage:read', link: { label: 'Overview', Icon: Gauge } },
  { path: '/fleet', View: FleetView, action: 'providers:read', link: { label: 'Fleet', Icon: LayoutGrid } },
  { path: '/fleet/host', View: HostView, action: 'providers:read' },
  { path: '/consumers', View: ConsumersView, action: 'consumers:read', link: { label: 'Consumers', Icon: Boxes } },
  { path: '/consumers/detail', View: ConsumerView, action: 'consumers:read' },
  { path: '/queues', View: QueuesView, action: 'queues:read', link: { label: 'Queues', Icon: ListOrdered } },
  { path: '/request', View: RequestView, action: 'explanations:read', link: { label: 'Request', Icon: ScanSearch } },
  { path: '/moves', View: MovesView, action: 'providers:read', link: { label: 'Moves', Icon: ArrowRightLeft } },
  {
    path: '/policies',
    View: PoliciesView,
    action: 'policies:read',
    link: { label: 'Policies', Icon: SlidersHorizontal },
  },
  { path: '/usage', View: UsageView, action: 'usage:read', link: { label: 'Usage', Icon: ChartColumn } },
  { path: '/history', View: HistoryView, action: 'history:read', link: { label: 'History', Icon: History } },
];
