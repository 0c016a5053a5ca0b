# A node, and an Orthanc that routes every angiogram to it. In this folder, run:
#
#     echo "PACS_PASSWORD=$(openssl rand -hex 12)" | tee .env
#     docker compose up --build --wait
#     docker compose exec angionode angionode console
#
# The last command prints a link to the console, whose certificate is self-signed. Orthanc is at
# http://localhost:8042, as `admin` with that password, and takes DICOM on port 4242 as ORTHANC.
# Upload an angiogram there, and its study gets the results. For a simulated one:
#
#     docker compose exec angionode angionode demo --no-console --out demo
#     docker compose cp angionode:/var/lib/angionode/demo/simulated.dcm .
name: angionode

services:
  angionode:
    build:
      context: ../..
      target: cpu
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ports:
      - "127.0.0.1:11180:11180"
    volumes:
      - angionode:/var/lib/angionode
      - ./angionode.toml:/etc/angionode/angionode.toml:ro

  orthanc:
    image: orthancteam/orthanc:24.10.3
    restart: unless-stopped
    depends_on:
      angionode:
        condition: service_healthy
    environment:
      PACS_PASSWORD: ${PACS_PASSWORD:?choose a password for Orthanc's user admin}
      DICOM_WEB_PLUGIN_ENABLED: "true"
      OHIF_PLUGIN_ENABLED: "true"
    ports:
      - "127.0.0.1:8042:8042"
      - "127.0.0.1:4242:4242"
    volumes:
      - orthanc:/var/lib/orthanc/db
      - ./orthanc.json:/etc/orthanc/orthanc.json:ro
      - ./route.lua:/etc/orthanc/route.lua:ro

volumes:
  angionode:
  orthanc:
