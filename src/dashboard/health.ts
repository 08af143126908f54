// What every process shows without a login. So its metrics are totals, and name no team, host or agent.
import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';
import type { Routes } from './http-server.js';

type Readings = number | Record<string, number>;

/** A process's registry, with Node's own metrics. */
export class Metrics extends Registry {
  constructor() {
    super();
    // The default would wake an idle process a hundred times a second.
    collectDefaultMetrics({ register: this, eventLoopMonitoringPrecision: 200 });
  }

  counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name, help, labelNames, registers: [this] });
  }

  /** A gauge that is read at each scrape. With a `label`, the readings are by its values. None leaves it out. */
  gauge(
    { name, help, label }: { name: string; help: string; label?: string },
    read: () => Readings | Promise<Readings>,
  ): void {
    new Gauge({
      ...{ name, help, labelNames: label ? [label] : [], registers: [this] },
      async collect() {
        const readings = await read();
        this.reset();
        if (typeof readings === 'number') this.set(readings);
        else for (const [value, reading] of Object.entries(readings)) this.labels(value).set(reading);
      },
    });
  }
}

export const total = <T>(things: T[], of: (thing: T) => number | undefined): number =>
  things.reduce((sum, thing) => sum + (of(thing) ?? 0), 0);

export function healthRoutes(registry: Metrics, whyNotReady: () => string | undefined): Routes {
  registry.gauge({ name: 'postrider_ready', help: '1 while /readyz answers ok' }, () =>
    Number(whyNotReady() === undefined),
  );
  return {
    '/healthz': () => ({ body: 'ok\n' }),
    '/readyz'() {
      const why = whyNotReady();
      return why === undefined ? { body: 'ok\n' } : { status: 503, body: `${why}\n` };
    },
    '/metrics': async () => ({ type: registry.contentType, body: await registry.metrics() }),
  };
}
