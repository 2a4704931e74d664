import Fastify, { type FastifyError, type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import type { Server } from 'node:https';
import { TRUSTED_ROUTE } from '../cluster/self/trusted-entry.js';
import { messageOf } from '../runtime/errors.js';
import type { Logger } from '../runtime/logger.js';
import type { Metrics } from '../runtime/metrics.js';
import { within } from '../runtime/within.js';
import { audit } from './audit.js';
import { createBodyReader } from './body.js';
import type { AdmissionDeps } from './gate.js';
import { ALLOW, reviewOf, UNDECIDED, type Answer } from './response.js';
import { parseBody, readReview, type Review } from './review.js';
import { mutate, trusted, validate } from './routes.js';
import { mutateUntrusted } from './untrusted.js';

export interface AppDeps extends AdmissionDeps {
  log: Logger;
  metrics: Metrics;
  tls: { cert: string; key: string };
}

type Call = FastifyRequest<{ Querystring: { timeout?: string }; Params: { token?: string } }>;
type Answerer = (request: Call, reply: FastifyReply) => Promise<object>;
type Handler = (review: Review, deadlineMs: number) => Promise<Answer>;

const DEFAULT_TIMEOUT_SECONDS = 10;
/** Of the API server's timeout. The rest is for the way there and back. */
const TIMEOUT_SHARE = 0.8;
/** Above the 90 s after which the API server closes an idle connection, so that it never sends on one just closed here. */
const KEEP_ALIVE_MS = 100_000;
/** The longest that the API server waits for any webhook. */
const REQUEST_TIMEOUT_MS = 30_000;

const WRONG_TYPE = 'the content type must be application/json';

/** Builds the webhook. It does not listen. */
export function buildApp(deps: AppDeps): FastifyInstance<Server> {
  const { gate, log, metrics } = deps;
  const app = Fastify({
    https: deps.tls,
    keepAliveTimeout: KEEP_ALIVE_MS,
    requestTimeout: REQUEST_TIMEOUT_MS,
    return503OnClosing: false,
  });
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('application/json', (_request, _payload, done) => done(null));
  const readBody = createBodyReader();

  /** The trusted entries fail open, so the server applies `failurePolicy: Fail` to its own errors on a new Job. */
  const mustRefuse = (route: string, { operation }: Review): boolean =>
    gate.config().failurePolicy === 'Fail' && operation === 'CREATE' && (route === 'mutate' || route === 'validate');

  function answering(route: string, handler: Handler): Answerer {
    const latency = metrics.admissionSeconds.labels(route);
    metrics.admissionErrors.inc({ route }, 0);
    return async (request, reply) => {
      const startedMs = performance.now();
      const body = await readBody(request.raw, reply.raw);
      const review = readReview(parseBody(body), body.length);
      // The API server says how long it will wait, as in `?timeout=10s`.
      const seconds = Math.min(Number.parseInt(request.query.timeout ?? '') || DEFAULT_TIMEOUT_SECONDS, 30);
      const budgetMs = seconds * 1000 * TIMEOUT_SHARE;
      // The API server's clock also ran while a large review waited for room.
      const leftMs = Math.max(0, budgetMs - (performance.now() - startedMs));
      try {
        return reviewOf(
          review.uid,
          await within(leftMs, `no verdict within ${budgetMs} ms`, handler(review, Date.now() + leftMs)),
        );
      } catch (error) {
        metrics.admissionErrors.inc({ route });
        const { namespace } = review;
        log.error({ route, namespace, cause: messageOf(error) }, 'no verdict: the failure policy decides');
        if (mustRefuse(route, review)) return reviewOf(review.uid, UNDECIDED);
        throw new Error(UNDECIDED.message, { cause: error });
      } finally {
        latency.observe((performance.now() - startedMs) / 1000);
      }
    };
  }

  const { cluster } = gate;
  const verdicts = Object.entries({ mutate, validate, audit }).map(
    ([route, handle]) => [route, answering(route, (review, deadlineMs) => handle(deps, review, deadlineMs))] as const,
  );
  if (cluster) {
    const post = (route: string, answer: Answerer): unknown =>
      app.post(`${TRUSTED_ROUTE}/:token${route}`, (request: Call, reply) =>
        cluster.isWebhookToken(request.params.token ?? '') ? answer(request, reply) : reply.callNotFound(),
      );
    for (const [route, answer] of verdicts) post(`/${route}`, answer);
    post(
      '',
      answering('trusted', (review, deadlineMs) => trusted(deps, cluster, review, deadlineMs)),
    );

    const untrusted = (handle: typeof mutateUntrusted): Answerer =>
      answering('untrusted', (review) => {
        const { failurePolicy } = gate.config();
        return Promise.resolve(handle({ failurePolicy, username: cluster.username, nowMs: gate.nowMs() }, review));
      });
    app.post('/mutate', untrusted(mutateUntrusted));
    for (const path of ['/validate', '/audit'])
      app.post(
        path,
        untrusted(() => ALLOW),
      );
  } else for (const [route, answer] of verdicts) app.post(`/${route}`, answer);

  app.setNotFoundHandler((_request, reply) =>
    reply.code(404).send({ message: 'not found. POST a review to /mutate or /validate' }),
  );
  app.setErrorHandler((error: FastifyError, _request, reply) => {
    const status = error.statusCode ?? 500;
    return reply.code(status).send({ message: status === 415 ? WRONG_TYPE : error.message });
  });
  return app;
}
