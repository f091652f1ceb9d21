<Server port="-1">
  <Service name="Catalina">
    <Connector address="127.0.0.1" port="8080" maxKeepAliveRequests="-1"/>
    <Engine name="Catalina" defaultHost="localhost">
      <Host name="localhost" appBase="webapps" workDir="/tmp/work" createDirs="false" autoDeploy="false"/>
    </Engine>
  </Service>
</Server>
