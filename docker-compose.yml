services:
  nearcase:
    build: .
    restart: unless-stopped
    # Longer than the 25 seconds in which the server answers what is under way.
    stop_grace_period: 30s
    depends_on:
      postgres:
        condition: service_healthy
    # Any NEARCASE_* setting, but for those below.
    env_file:
      - path: .env
        required: false
    environment:
      NEARCASE_HOST: 0.0.0.0
      NEARCASE_PORT: "8000"
      # The password stands apart from the URL, so that it may hold any character.
      NEARCASE_DATABASE: postgresql://nearcase@postgres/nearcase
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD, for example in a file named .env}
      # The port is published on loopback alone. Put a proxy with TLS in front of it.
      NEARCASE_BEHIND_TLS_PROXY: "true"
    ports:
      - 127.0.0.1:${NEARCASE_PORT:-8000}:8000
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: nearcase
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD, for example in a file named .env}
    # PostgreSQL's error details can quote a row.
    command: [postgres, -c, log_error_verbosity=terse]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, nearcase]
      interval: 5s
      retries: 12
    volumes:
      - database:/var/lib/postgresql/data

volumes:
  database:
