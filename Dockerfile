# docker build -t angionode .                         runs on the CPU
# docker build -t angionode:cuda --target cuda .      adds torch, for `docker run --gpus all`
#
# The volume /var/lib/angionode holds angionode.toml, the console's certificate and key, and data/.
# A folder that you mount there must belong to user 10001. The first start writes the configuration,
# and only that copy counts afterwards. Change it in the console, with ANGIONODE_ variables, or so:
#
#     docker cp angionode:/var/lib/angionode/angionode.toml .
#     "$EDITOR" angionode.toml
#     docker exec -i angionode sh -c 'cat > angionode.toml && angionode reload' < angionode.toml
#
# The self-signed certificate lasts 825 days. To open the console to other machines, replace
# console.pem and console.key in the same way, set console.allowed_hosts, publish the port and
# restart. Give your own health check if you move or turn off the console. Times are in UTC unless
# you pass, for example, -e TZ=Europe/Paris.

FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/angionode/bin:$PATH

FROM base AS build-cpu
WORKDIR /source
COPY . .
RUN python -m venv /opt/angionode \
    && /opt/angionode/bin/pip install --no-cache-dir -c constraints.txt .

FROM build-cpu AS build-cuda
RUN /opt/angionode/bin/pip install --no-cache-dir -c constraints.txt ".[cuda]"

FROM base AS runtime
RUN groupadd --gid 10001 angionode \
    && useradd --no-log-init --uid 10001 --gid 10001 --home-dir /var/lib/angionode angionode \
    && install -d -o angionode -g angionode -m 700 /var/lib/angionode
COPY config/docker/angionode.toml config/docker/entrypoint.sh /etc/angionode/
ENV ANGIONODE_CONFIG=/var/lib/angionode/angionode.toml
USER 10001:10001
WORKDIR /var/lib/angionode
VOLUME /var/lib/angionode
EXPOSE 11112 11180
# The certificate names the outside of the container, so it is not checked from within.
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s CMD ["python", "-c", "import http.client as h, ssl, sys; c = h.HTTPSConnection('127.0.0.1', 11180, context=ssl._create_unverified_context()); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["sh", "/etc/angionode/entrypoint.sh"]
CMD ["serve"]

# torch's wheels bring the CUDA libraries, and the container runtime brings the driver.
FROM runtime AS cuda
COPY --from=build-cuda /opt/angionode /opt/angionode
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS cpu
COPY --from=build-cpu /opt/angionode /opt/angionode
