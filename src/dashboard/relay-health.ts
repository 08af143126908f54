import type { HostReport } from '../core/monitoring/host-report.js';
import { lastingProblems } from '../core/monitoring/problems.js';
import type { Receipt } from '../core/mail/receipt.js';
import { healthRoutes, Metrics, total } from './health.js';
import type { Routes } from './http-server.js';

interface RelayHealth {
  routes: Routes;
  onReceipt: (receipt: Receipt) => void;
  onReports: (reports: (() => HostReport[]) | undefined) => void;
}

export function relayHealth(): RelayHealth {
  let reportsNow: (() => HostReport[]) | undefined;
  const registry = new Metrics();
  const receipts = registry.counter('postrider_receipts_total', 'Receipts that this host has given', [
    'state',
  ]);
  registry.gauge(
    { name: 'postrider_problems', help: "What is wrong with this host's mounts and jobs" },
    () => {
      const now = { nowMs: Date.now(), patienceMs: Infinity };
      return reportsNow ? total(reportsNow(), ({ problems }) => lastingProblems(problems, now).length) : 1;
    },
  );
  registry.gauge(
    { name: 'postrider_mail_waiting', help: 'Copies that wait on this host', label: 'stage' },
    () => {
      const agents = reportsNow?.().flatMap((report) => report.agents) ?? [];
      return {
        unsent: total(agents, ({ unsent }) => unsent?.count),
        unread: total(agents, ({ unread }) => unread?.count),
      };
    },
  );

  function whyNotReady(): string | undefined {
    const reports = reportsNow?.();
    if (!reports) return 'the journal is not open';
    if (reports.some(({ isConnected }) => !isConnected)) return 'the hub is away';
    const codes = reports.flatMap(({ problems }) => problems.map(({ code }) => code));
    return codes.find((code) => code === 'mount_gone' || code === 'reader_down');
  }
  return {
    routes: healthRoutes(registry, whyNotReady),
    onReceipt: ({ state }) => receipts.inc({ state }),
    onReports: (reports) => (reportsNow = reports),
  };
}
